"""Times greedy generation by singa and by `transformers` in turns, with the models loaded, and compares the tokens.

python benchmarks/generation.py [OWNER/MODEL] [--length 100] [--pairs 5]
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from torch_models import beside_torchvision

from singa.engine.home import thread_count
from singa.engine.trainer.generator import Sampler
from singa_cli.training.trained_net import TrainedNet
from singa_cli.training.writing import Writer

PROMPT = "The history of the printing press begins"


def timed(write):
    time.sleep(0.2)  # Until the other's threads have stopped spinning.
    started, tokens = time.perf_counter(), write()
    return tokens, len(tokens) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="openai-community/gpt2")
    parser.add_argument("--length", type=int, default=100)
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(thread_count())
    transformers = beside_torchvision("transformers")
    writer = Writer(TrainedNet.open(Path(f"hf:{options.model}")), PROMPT, options.length, "cpu", chat=False)
    peer = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    prompt = transformers.AutoTokenizer.from_pretrained(options.model)(PROMPT, return_tensors="pt")

    def ours():
        return [token for token, _ in writer.write(Sampler(0), np.random.default_rng())]

    def theirs():
        written = peer.generate(**prompt, do_sample=False, max_new_tokens=options.length)
        return written[0, prompt.input_ids.shape[1] :].tolist()

    pairs = [(timed(ours), timed(theirs)) for _ in range(options.pairs)]
    ratios = [own[1] / other[1] for own, other in pairs]
    rates = [statistics.median(rate for _, rate in side) for side in zip(*pairs, strict=True)]
    print(f"{statistics.median(ratios):.2f} times transformers ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"{rates[0]:.1f} against {rates[1]:.1f} tokens/s. Same tokens: {pairs[0][0][0] == pairs[0][1][0]}")


if __name__ == "__main__":
    main()
