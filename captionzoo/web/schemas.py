"""What requests and answers hold. No field is a path, or an address that the server would fetch."""

from typing import Annotated, Literal, Self

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, model_validator

from captionzoo.errors import UsageError
from captionzoo.web.limits import MAX_MEMES, MAX_PHOTOS, MAX_POSTS

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=20_000)]  # each job has a lower limit of its own, with a fuller message
Texts = Annotated[list[Text], Field(max_length=100)]
Seed = Annotated[int, Field(ge=0, lt=2**24, description="Another seed gives other results.")]
Picture = Annotated[Base64Bytes | None, Field(description="A picture file, in base64.")]


class Asked(BaseModel):
    """A request's JSON body. A field that it does not know is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Refusal(BaseModel):
    """The cause and the mend."""

    detail: str


class CaptionQuery(BaseModel):
    """Which captioner is asked, and how."""

    run: str | None = Field(None, description="A name from /api/settings; by default the first.")
    detail: Name = Field("short", description='"short" or "long".')
    prompt: Text | None = Field(None, description="Your own question, in place of the detail.")
    prefix: Name = ""
    suffix: Name = ""


class LooksQuery(CaptionQuery):
    """A query to /api/caption, and one of the candidates that it gives."""

    candidate: int = Field(0, ge=0)


class ScoredCaption(BaseModel):
    """A caption and the model's score for it; higher is better."""

    caption: str
    score: float


class Captions(BaseModel):
    """The best caption, and all of them."""

    caption: str
    candidates: list[ScoredCaption]


class CaptionRow(Asked):
    """One picture's caption."""

    image: Annotated[str, Field(min_length=1, max_length=1000)]
    """The picture's name, which is only written into the file."""
    caption: Text


class CaptionFileRequest(Asked):
    """Captions to put in a file."""

    rows: list[CaptionRow] = Field(max_length=MAX_PHOTOS)
    format: Literal["csv", "zip"] = "csv"


class LitWord(BaseModel):
    """A word, and where the model looked for it."""

    word: str
    light: list[list[float]] = Field(description="From 0 to 1, in rows of cells that cover the picture.")


class Looks(BaseModel):
    """Where the model looked for each word of a caption."""

    caption: str
    words: list[LitWord]
    key_word: int = Field(description="The index of the meaningful word whose light varies most over the picture.")


class BriefRequest(Asked):
    """What a post must say."""

    about: Text = ""
    voice: Name = ""
    platform: Name = ""
    hashtags: Texts = []
    mentions: Texts = []
    urls: Texts = []
    """Links to put in the post. They are never opened."""
    entities: Texts = []
    """Names to keep word for word."""
    leave_out: Texts = []
    """Standing tags, from /api/settings, that this post goes without."""
    keep_voice: bool = False
    """Keep the voice and the standing tags, also for grave news."""


class CheckedBrief(BaseModel):
    """What was changed or is doubtful in a brief that can be used."""

    warnings: list[str]


class PostRequest(BriefRequest):
    """A brief, perhaps with a picture."""

    picture: Picture = None
    n: int = Field(3, ge=1, le=MAX_POSTS)
    seed: Seed = 0


class WrittenPost(BaseModel):
    """A post, and the picture's alt text."""

    caption: str
    description: str
    warnings: list[str]
    last_resort: bool


class Posts(BaseModel):
    """Posts, best first, and the model that wrote them."""

    posts: list[WrittenPost]
    model: str
    overruled: bool = Field(description="Grave news got the notice voice and no standing tags. See `keep_voice`.")


class LengthRequest(Asked):
    """A text to count."""

    text: Text
    platform: Name = ""


class Length(BaseModel):
    """A text against a platform's limits."""

    length: int
    limit: int
    unit: str
    problems: list[str]


class MemeRequest(Asked):
    """A sentence, perhaps with a picture to use in place of the templates."""

    text: Text
    emotion: Name | None = None
    """By default the classifier's."""
    exact: bool = False
    """Draw the text as it is."""
    picture: Picture = None
    count: int = Field(6, ge=1, le=MAX_MEMES)
    seed: Seed = 0


class MadeMeme(BaseModel):
    """One meme of a sheet."""

    emotion: str | None
    template: str
    caption: str
    lines: list[str] = Field(description="The text in each of the template's boxes.")
    note: str | None
    form: str
    last_resort: bool
    preview: str = Field(description="A small JPEG, as a data: URL.")


class Memes(BaseModel):
    """Memes, best first, and the model that wrote them, if any."""

    memes: list[MadeMeme]
    model: str | None


class DrawRequest(Asked):
    """A caption, and a template or a picture."""

    caption: Text | Texts
    """One text with " | " between its lines, or a list with a text for each box."""
    template: Name = ""
    picture: Picture = None
    keep_case: bool = False
    format: Literal["png", "jpg", "webp", "gif"] = "png"

    @model_validator(mode="after")
    def _has_one_background(self) -> Self:
        if bool(self.template) == (self.picture is not None):
            raise UsageError("Give a template or a picture, and not both.")
        return self


class Voice(BaseModel):
    """A voice that posts can be written in."""

    key: str
    name: str
    traits: list[str]


class PlatformName(BaseModel):
    """A platform that posts can be written for."""

    key: str
    name: str


class TemplateDetails(BaseModel):
    """A template's name, and how many texts it takes."""

    key: str
    name: str
    boxes: int


class Settings(BaseModel):
    """The first run, voice and platform are the page's defaults."""

    runs: list[str]
    prompted_runs: list[str] = Field(description="The runs that take `detail` and `prompt`.")
    voices: list[Voice]
    platforms: list[PlatformName]
    standing_tags: list[str] = Field(description="What the brand's profile adds to every post.")
    emotions: list[str]
    templates: list[str]
    template_details: list[TemplateDetails]
    picture_suffixes: list[str]
    max_upload_bytes: int
    max_photos: int


class Download(BaseModel):
    """A model's download."""

    name: str
    arrived_bytes: int
    total_bytes: int


class Task(BaseModel):
    """What a model is busy with."""

    job: str
    doing: str
    download: Download | None


class Place(BaseModel):
    """Where a waiting request stands, from 1, among the `count` that wait in its lane."""

    ticket: str
    place: int
    count: int


class Status(BaseModel):
    """What the server is doing."""

    instance: str = Field(description="Changes when the server is started again.")
    tasks: list[Task]
    waiting: list[Place]
