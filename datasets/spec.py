"""The `data` block of a job."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from singa.datasets.augment import Augmentation
from singa.datasets.legend import MOST_CLASSES, MaskValue
from singa.datasets.tokenizers import Tokenizer
from singa.engine.errors import UserError
from singa.engine.nn.ends import Task
from singa.engine.parts import Count, Location, Positive, Spec
from singa.engine.text import quoted

InputRole = Literal["picture", "number", "category", "date", "text", "tokens", "sequence"]
MOST_TOKENS = 2**16
MOST_FOLDS = 1000
UNLABELLED_TASKS = ("reconstruction", "generation")
USUAL_SHARE = 0.1
"""What `validation` and `test` each hold out at `auto`."""


class Normalization(Spec):
    mean: list[float]
    """One number, or one for each channel. Pictures in bytes are divided by 255 first."""
    std: list[Positive]
    """As `mean`."""


class Fold(Spec):
    number: Count
    """From 1."""
    of: Annotated[int, Field(ge=2, le=MOST_FOLDS)]
    """How many folds there are."""

    @model_validator(mode="after")
    def _is_one_of_them(self) -> Self:
        if self.number > self.of:
            raise ValueError(f"There is no fold {self.number} of {self.of}.")
        return self


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"There is no encoding {quoted(name)}. Try cp1250, cp1251, shift_jis, gbk or euc_kr."
        ) from None
    return name


class DataSpec(Spec):
    source: Location
    """A built-in set, class folders, a table, an `.npz` (x, y), text, or a SINGA BinFile or kvfile."""
    validation: Literal["auto", "none"] | Annotated[float, Field(ge=0, lt=1)] | Location = Field(
        default="auto", union_mode="left_to_right"
    )
    """A share of the training data, another source, or `none`. `auto` takes the source's own validation split,
    else 0.1 of users' data and none of a built-in set."""
    test: Literal["auto", "none"] | Annotated[float, Field(ge=0, lt=1)] | Location = Field(
        default="auto", union_mode="left_to_right"
    )
    """The samples that give the final figure and choose nothing: a share, another source, or `none`. `auto` takes the
    source's own test split, else 0.1."""
    split_by: Literal["auto", "none"] | str = "auto"
    """A column whose rows stay together in one split; or a column of dates, of which the latest are held out. `auto`
    takes one along which the rows are a series in time."""
    split_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides which samples are held out."""
    fold: Fold | None = None
    """Test on one of several parts that cover the training data, in place of `test`. `train --folds` sets it."""
    batch_size: Count | None = None
    """The whole batch, whatever the number of workers. The default is 64, or all the data if there is less."""
    shuffle: bool = True
    """Visit the training samples in a new order in each epoch."""
    balance: bool = False
    """Draw every class equally often."""
    normalize: Literal["auto", "none"] | Normalization = "auto"
    """`auto` takes each channel's mean and deviation from the training data, and also scales regression targets. With
    `net.weights`, it takes what those were trained with."""
    augment: list[Augmentation] = []
    """Random changes to the training samples."""
    classes: list[str] | None = None
    """The class names, in order."""
    task: Literal[
        "auto",
        "classification",
        "multi_label",
        "regression",
        "language_model",
        "forecast",
        "segmentation",
        "reconstruction",
        "generation",
    ] = "auto"
    """Settles what the targets mean, where their values leave a doubt."""
    layout: Literal["auto", "nchw", "nhwc"] = "auto"
    """The order of the axes of pictures in an `.npz`."""
    shape: list[Count] | None = None
    """One sample's (C, H, W), for SINGA files that do not store it."""
    target: str | Annotated[list[str], Field(min_length=1)] | None = None
    """The column or array to predict, or several."""
    inputs: Annotated[dict[str, InputRole], Field(min_length=1)] | None = None
    """The columns or arrays to learn from, each with what it holds. The default is found from the data."""
    sheet: str | None = None
    """Tables: the sheet of a workbook that has several."""
    horizon: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Forecast: how many steps ahead. The default is 1."""
    time: str | None = None
    """Forecast: the column of dates or step numbers. The default is found from the data."""
    series: str | list[str] | None = None
    """Forecast: the columns that tell several series apart. The default is found from the data."""
    season: Count | None = None
    """Forecast: after how many steps the series repeats itself, for the baseline. The default follows the step."""
    ignore: list[str] = []
    """Tables: columns to leave out."""
    decimal_mark: Literal["point", "comma"] | None = None
    """Tables: how to read 1.234 and 1,234, where nothing else in the file shows it."""
    date_order: Literal["day_first", "month_first"] | None = None
    """Tables: how to read 01/02/2024, where nothing else in the file shows it."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """Tables and text: the code page, such as `cp1251` or `shift_jis`, of a file that is not Unicode."""
    tokenizer: Tokenizer | Location | None = Field(default=None, union_mode="left_to_right")
    """Text: how it becomes tokens, or a `tokenizer.json`. The default is `words`, or `characters` for a language model.
    Pretrained weights bring their own."""
    length: Annotated[int, Field(ge=1, le=MOST_TOKENS)] | None = None
    """Text: the most tokens that the net sees. The default is the longest training text's, up to 256, or 64 for a
    language model. Forecast: how many steps back it sees."""
    mask_values: Annotated[list[MaskValue], Field(min_length=2, max_length=MOST_CLASSES)] | None = None
    """Masks: each class's value, or its colour as "#ff0000". The default is those that the training masks have."""
    ignore_value: Literal["auto", "none"] | MaskValue = Field(default="auto", union_mode="left_to_right")
    """Masks: the value of pixels that do not count. `auto` takes 255 where it stands beside small class numbers."""
    conditional: bool = False
    """Generation: give both nets each sample's class."""
    image_size: Count | tuple[Count, Count] | None = None
    """Photos: the side, or the height and width, that the net sees."""
    fit: Literal["crop", "pad", "stretch"] | None = None
    """Photos: how a picture of another shape is made to fit. The default is `crop`, or a pretrained model's own way."""
    skip_bad_files: bool = False
    """Photos: leave out and count the files that cannot be decoded, instead of stopping."""

    @model_validator(mode="after")
    def _one_use_each(self) -> Self:
        uses = {"target": self.target_names, "inputs": list(self.inputs or ()), "ignore": list(set(self.ignore))}
        seen: dict[str, str] = {}
        for key, names in uses.items():
            for name in names:
                if name in seen and (key, seen[name]) != ("ignore", "target"):
                    raise UserError(f"{quoted(name)} is already named in `{seen[name]}`. Name it once.", (key,))
                seen[name] = key
        for key in ("classes", "balance") if len(self.target_names) > 1 else ():
            if getattr(self, key):
                raise UserError(f"`{key}` is for one target, and the job has several. Remove it.", (key,))
        for key in ("horizon", "time", "series", "season") if self.task != "forecast" else ():
            if getattr(self, key) is not None:
                raise UserError(f"`{key}` is for a forecast. Set `task: forecast`, or remove it.", (key,))
        if self.validation_share + self.test_share >= 1:
            raise UserError("Validation and test together leave nothing to train on. Lower one.", ("test",))
        return self

    @property
    def target_task(self) -> Task | None:
        """What the targets are, if the job says. A forecast's are numbers like any others."""
        return None if self.task == "auto" else "regression" if self.task == "forecast" else self.task

    @property
    def validation_share(self) -> float:
        return 0 if isinstance(self.validation, str) else self.validation

    @property
    def test_share(self) -> float:
        return 0 if isinstance(self.test, str) else self.test

    @property
    def split_column(self) -> str | None:
        return None if self.split_by in ("auto", "none") else self.split_by

    @property
    def target_names(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target or []

    @property
    def text_names(self) -> list[str]:
        return [name for name, role in (self.inputs or {}).items() if role == "text"]

    @property
    def picture_names(self) -> list[str]:
        return [name for name, role in (self.inputs or {}).items() if role == "picture"]
