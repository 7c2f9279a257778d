"""The nets for labelled texts and for a corpus."""

from singa.datasets.examples import Texts
from singa.datasets.vocabularies import words_in
from singa.engine.errors import SingaError
from singa.engine.nn.net import Model
from singa.engine.text import counted
from singa_cli.actions.init.draft import Draft, clamp
from singa_cli.store.published import PublishedModel

SHALLOW, DEEP, MULTILINGUAL = (
    f"hf:sentence-transformers/{name}"
    for name in ("all-MiniLM-L6-v2", "all-MiniLM-L12-v2", "paraphrase-multilingual-MiniLM-L12-v2")
)
_ENGLISH = {"the", "of", "and", "to", "is", "it", "that", "for", "with", "my", "this", "you", "not", "have", "i", "how"}
_MANY_CLASSES = 10
_LOOKED_AT = 2000


def use_text_encoder(draft: Draft, column: Texts, model: str | None) -> None:
    """Many classes are topics, which a shallow encoder tells apart given epochs. Few are mostly a judgement."""
    texts = [words_in(text) for text in column.texts[:: len(column.texts) // _LOOKED_AT + 1]]
    words = [word for text in texts for word in text if word.isalpha()]
    is_english = sum(word in _ENGLISH for word in words) >= 0.08 * len(words)
    has_topics = sum(len(target.outputs) for target in draft.targets) >= _MANY_CLASSES
    chosen = model or (MULTILINGUAL if not is_english else SHALLOW if has_topics else DEEP)
    try:
        PublishedModel(chosen).shards()  # Now, so that the job is known to run.
    except SingaError as error:
        if model:
            raise
        reason = " ".join(str(error).split())
        draft.notes.append(f"There is no pretrained encoder, which would be far more accurate. {reason}")
        use_word_vectors(draft, has_topics)
        return
    batch_size = draft.set_batch_size(32 if draft.samples >= 2000 else 16)
    epochs = clamp((1900 if has_topics else 450) * batch_size / draft.samples, 2, 10)
    draft.notes.append(f"The net is {chosen}, tuned for {counted(epochs, 'epoch')}.")
    rate = "5e-5" if model else "2e-4" if has_topics else "7e-5"
    draft.set_net(
        chosen,
        f"""\
  freeze: [embeddings.tokens]  # or, to train far fewer weights: lora: {{rank: 8}}

updater:
  type: adamw
  learning_rate: {rate}
  schedule: {{type: cosine, warmup_epochs: {epochs / 10:g}}}
  constraint: {{type: clip_global_norm, threshold: 1}}
  groups:
    - {{match: [head{", joined" * bool(draft.has_columns)}], learning_rate_multiplier: 20}}

train:
  epochs: {epochs}
""",
    )


def use_word_vectors(draft: Draft, has_topics: bool) -> None:
    batch_size = draft.set_batch_size(32 if draft.samples < 50_000 else 128)
    epochs = clamp((4000 if has_topics else 1000) * batch_size / draft.samples, 3, 30)
    draft.notes.append(f"The net pools word vectors, and trains from scratch for {epochs} epochs.")
    draft.blocks.insert(
        0,
        f"""
net:
  layers:
    - {{type: embedding, units: 128, weight_init: {{type: gaussian, std: 0.01}}}}
    - {{type: dropout, rate: 0.5}}
    - {{type: sequence_pool, mode: max}}
    - dense

updater:
  type: adamw
  learning_rate: 3e-3
  schedule: {{type: cosine, warmup_epochs: 0.5}}

train:
  epochs: {epochs}
""",
    )


def use_language_model(draft: Draft, model: str | None) -> None:
    """`draft.samples` are characters."""
    draft.set("task", "language_model")
    is_pretrained = bool(model and Model.is_location(model))
    length = clamp(draft.samples / (200 if is_pretrained else 50), 2, 128 if is_pretrained else 64)
    windows = max(1, int(0.8 * draft.samples / (5 if is_pretrained else 1) / length))
    batch_size = clamp(windows / 5, 1, 4 if is_pretrained else 16)
    steps = clamp((2 if is_pretrained else 5) * windows / batch_size, 20, 300 if is_pretrained else 3000)
    draft.set("length", length, "how many tokens the net looks back on")
    draft.set("batch_size", batch_size)
    draft.notes.append(f"The net is {model or 'a small transformer over characters'}. It trains for {steps:,} steps.")
    draft.set_net(
        model or "gpt",
        f"""
updater:
  type: adamw
  learning_rate: {"1e-4" if is_pretrained else "3e-3"}
  beta2: 0.99
  weight_decay: 0.1
  schedule: {{type: cosine, warmup_steps: {steps // 20}}}
  constraint: {{type: clip_global_norm, threshold: 1}}

train:
  steps: {steps}  # more steps, and a wider net, write better
""",
    )
