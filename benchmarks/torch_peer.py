"""Times PyTorch's training step (forward, backward, fused momentum SGD or AdamW) on one random batch.

    echo | python benchmarks/torch_peer.py MODEL BATCH DEVICE MODE PRECISION

It answers each line of its input with a timing, as a line of JSON, so that many timings need only one compilation.
MODE joins any of these with hyphens: `eager` or `compile`; `graph`, for the whole step in a CUDA graph; `nchw`, for
PyTorch's default layout instead of channels-last.
"""

import json
import resource
import sys
import time

STARTED = time.perf_counter()
SECONDS = 2


def make_step(name, batch, device, mode, precision):
    import torch
    import torch_sequences
    from torch_models import MODELS

    layout = torch.contiguous_format if "nchw" in mode else torch.channels_last
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    if name in torch_sequences.MODELS:
        model, samples, labels = (one.to(device) for one in torch_sequences.example(name, batch))
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    else:
        layers, shape, classes = MODELS[name]
        model = torch.nn.Sequential(*layers()).to(device, memory_format=layout)
        samples = torch.randn(batch, *shape, device=device).contiguous(memory_format=layout)
        labels = torch.randint(classes, (batch, *shape[1:] * (name == "unet")), device=device)
        optimizer = torch.optim.SGD(model.parameters(), 0.005, momentum=0.9, weight_decay=1e-5, fused=True)

    def loss_of(samples, labels):
        if precision in ("float32", "tf32"):
            return torch.nn.functional.cross_entropy(model(samples), labels)
        with torch.autocast(device, getattr(torch, precision), cache_enabled=False):
            return torch.nn.functional.cross_entropy(model(samples), labels)

    forward = torch.compile(loss_of) if "compile" in mode else loss_of

    def step():
        optimizer.zero_grad(set_to_none=True)
        forward(samples, labels).backward()
        optimizer.step()

    return step


def seconds_a_step(step, synchronize):
    """As `singa benchmark` times it: the mean over two seconds, and at least three steps."""
    steps, burst = 0, 1
    synchronize()
    started = time.perf_counter()
    while True:
        for _ in range(burst):
            step()
        synchronize()
        steps, elapsed = steps + burst, time.perf_counter() - started
        if steps >= 3 and elapsed >= SECONDS:
            return elapsed / steps
        burst = max(1, int(0.1 * steps / elapsed))


def main(name, batch, device, mode, precision):
    import torch

    on_gpu = device == "cuda"
    synchronize = torch.cuda.synchronize if on_gpu else lambda: None
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())
    step = make_step(name, int(batch), device, mode, precision)
    step()
    synchronize()
    first_step_seconds = time.perf_counter() - STARTED
    step()
    if on_gpu:
        # Leaves out the workspaces that cuDNN tried.
        torch.cuda.reset_peak_memory_stats()
    step()
    gpu_bytes = torch.cuda.max_memory_allocated() if on_gpu else None
    if "graph" in mode:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        step = graph.replay
    for _ in sys.stdin:
        seconds = seconds_a_step(step, synchronize)
        resident_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        result = {
            "version": torch.__version__,
            "samples_per_second": int(batch) / seconds,
            "first_step_seconds": first_step_seconds,
            "peak_memory_bytes": gpu_bytes or resident_bytes,
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
