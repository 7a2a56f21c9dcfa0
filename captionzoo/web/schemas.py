"""What requests and answers hold. No field is a path, or an address that the server would fetch."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from captionzoo.web.limits import MAX_MEMES, MAX_POSTS

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=20_000)]  # each job has a lower limit of its own, with a fuller message
Texts = Annotated[list[Text], Field(max_length=100)]
Seed = Annotated[int, Field(ge=0, lt=2**24, description="Another seed gives other results.")]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Refusal(BaseModel):
    detail: str


class ScoredCaption(BaseModel):
    caption: str
    score: float


class Captions(BaseModel):
    caption: str
    candidates: list[ScoredCaption]


class LitWord(BaseModel):
    word: str
    light: list[list[float]] = Field(description="From 0 to 1, in rows of cells that cover the picture.")


class Looks(BaseModel):
    caption: str
    words: list[LitWord]


class PostRequest(Asked):
    about: Text = ""
    picture: Base64Bytes | None = None
    """A picture file, in base64."""
    voice: Name = ""
    platform: Name = ""
    hashtags: Texts = []
    mentions: Texts = []
    urls: Texts = []
    """Links to put in the post. They are never opened."""
    entities: Texts = []
    """Names to keep word for word."""
    n: int = Field(3, ge=1, le=MAX_POSTS)
    seed: Seed = 0


class WrittenPost(BaseModel):
    caption: str
    description: str
    warnings: list[str]
    last_resort: bool


class Posts(BaseModel):
    posts: list[WrittenPost]


class LengthRequest(Asked):
    text: Text
    platform: Name = ""


class Length(BaseModel):
    length: int
    limit: int
    unit: str


class MemeRequest(Asked):
    text: Text
    emotion: Name | None = None
    """By default the classifier's."""
    exact: bool = False
    """Draw the text as it is."""
    count: int = Field(6, ge=1, le=MAX_MEMES)
    seed: Seed = 0


class MadeMeme(BaseModel):
    emotion: str | None
    template: str
    caption: str
    form: str
    last_resort: bool
    preview: str = Field(description="A small JPEG, as a data: URL.")


class Memes(BaseModel):
    memes: list[MadeMeme]


class DrawRequest(Asked):
    caption: Text
    """With " | " between its lines."""
    template: Name
    format: Literal["png", "jpg", "webp", "gif"] = "png"


class Voice(BaseModel):
    key: str
    name: str
    traits: list[str]


class PlatformName(BaseModel):
    key: str
    name: str


class Settings(BaseModel):
    """The first run, voice and platform are the page's defaults."""

    runs: list[str]
    voices: list[Voice]
    platforms: list[PlatformName]
    emotions: list[str]
    templates: list[str]
    max_upload_bytes: int


class Download(BaseModel):
    name: str
    arrived_bytes: int
    total_bytes: int


class Task(BaseModel):
    job: str
    doing: str
    download: Download | None


class Status(BaseModel):
    tasks: list[Task]
