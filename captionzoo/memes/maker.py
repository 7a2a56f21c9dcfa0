"""From a sentence to a picture: its emotion, a caption, a template, and the drawing."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import check_texts
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.inference.grave_news import grave_news
from captionzoo.memes import fonts, rendering
from captionzoo.memes.forms import CHOICE, EMOTIONS, FORMS, PLAIN, recognise_form, split_caption, suits
from captionzoo.memes.judging import Caption, last_resort
from captionzoo.memes.rendering import MAX_CAPTION_CHARACTERS, FontFiles, IllegibleError, Meme
from captionzoo.memes.template_folders import BUNDLED, find_template, load_templates
from captionzoo.memes.templates import SOBER, Template, choose_templates, picture_template, with_boxes

if TYPE_CHECKING:
    from captionzoo.inference.classifier import EmotionClassifier
    from captionzoo.memes.captioner import MemeCaptioner
    from captionzoo.memes.jokes import JokeWriter

MAX_ON_SHEET = 64
LONGEST_OVER_A_PICTURE = 280  # characters; a longer sentence goes on the sober card
GRAVE_KINDS = ("a death", "a serious illness", "violence", "an emergency")
TOO_LONG = "This is too long for a meme, so it stands whole on a plain card. Shorten it for a caption."


@dataclass(frozen=True)
class Candidate:
    """A drawn meme, and how it came about."""

    emotion: str | None  # None for exact text on a given picture, which needs none
    template: str
    form: str
    last_resort: bool
    meme: Meme
    note: str | None = None  # for the user: why there is no joke, or no other caption

    def summary(self) -> dict[str, Any]:
        """Everything but the picture, for JSON."""
        return {
            "emotion": self.emotion,
            "template": self.template,
            "caption": self.meme.caption,
            "lines": list(self.meme.lines),
            "form": self.form,
            "last_resort": self.last_resort,
            "note": self.note,
        }


class MemeMaker:
    """Each model is loaded when it is first needed. Captions come from `model`, a run, or the bundled captioner."""

    def __init__(
        self,
        run: str | Path | None = None,
        *,
        emotion_run: str | Path | None = None,
        templates: str | Path = BUNDLED,
        template: str | None = None,
        picture: str | Path | None = None,
        font: FontFiles = None,
        model: str | None = None,
        endpoint: str | None = None,
    ) -> None:
        if endpoint and not model:
            raise UsageError("Name the endpoint's model with --model.")
        if run and model:
            raise UsageError("Give a run or a model, not both.")
        if template and picture:
            raise UsageError("Give a template or a picture, not both.")
        for folder, task in ((run, "meme"), (emotion_run, "emotion")):
            if folder is not None:
                Run.find(folder, task)
        self.run = run
        self.model = model
        self.endpoint = endpoint
        self.emotion_run = emotion_run
        self.fonts = rendering.font_paths(font)
        for path in (picture, *self.fonts):
            if path is not None and not Path(path).is_file():
                raise UserError(f"There is no file {path}.")
        self.given: Template | None = None
        if picture:
            self.given = picture_template(Path(picture))
        elif template:
            is_card = template == SOBER.id and not Path(templates, template).exists()
            self.given = SOBER if is_card else find_template(template, Path(templates))
        self.templates = [self.given] if self.given else load_templates(Path(templates))

    def make(
        self,
        text: str,
        *,
        emotion: str | None = None,
        form: str | None = None,
        exact: bool = False,
        count: int = 1,
        seed: int = 0,
        animated: bool = False,
        keep_case: bool = False,
        template: str | Template | None = None,
    ) -> list[Candidate]:
        """Up to `count` memes with different captions, best first. With `exact`, the text on different templates."""
        check_request(text, emotion, count)
        given = self.template(template) if template else self.given
        draw = partial(self.draw, animated=animated, keep_case=keep_case)

        def as_it_is(note: str) -> list[Candidate]:
            card = given or SOBER
            words = text if exact else last_resort(text, "", forms=()).text
            return [Candidate(emotion, card.id, PLAIN, not exact, draw(words, card), note)]

        if not (form or (exact and given)) and (news := grave_news(text)) in GRAVE_KINDS:
            emotion = emotion or "sadness"
            return as_it_is(f"This tells of {news}, so it gets no joke. To insist, name a form.")
        if not emotion and not (exact and given):
            emotion = self._mood(text)
        mood = emotion or ""
        if not (exact or given) and len(text) > LONGEST_OVER_A_PICTURE:
            return as_it_is(TOO_LONG)
        if exact:
            captions = [_exact_caption(text, form)] * count
            note = None
        else:
            captions, note = self._captions(text, mood, form, given, count, seed)

        made: list[Candidate] = []
        for caption in captions:
            shown = Counter(candidate.template for candidate in made)
            pool = [given] if given else self._suitable(caption, mood, seed, exact, animated)
            chosen = min(pool, key=lambda each: shown[each.id])
            if exact and shown[chosen.id]:
                break
            with suppress(*([] if exact or given else [IllegibleError])):
                meme = draw(caption.text, chosen)
                made.append(Candidate(emotion, chosen.id, caption.form, caption.last_resort, meme, note))
        return made or as_it_is(TOO_LONG)

    def draw(
        self, caption: str | Sequence[str], template: str | Template, *, animated: bool = False, keep_case: bool = False
    ) -> Meme:
        """A caption as it is, or a text for each box, on a template. No model is loaded."""
        chosen = self.template(template)
        return rendering.render(chosen, caption, animated=animated, font=self.fonts, keep_case=keep_case)

    def template(self, name: str | Template) -> Template:
        """One of this maker's templates, or the sober card, by name."""
        if isinstance(name, Template):
            return name
        by_name = {each.id: each for each in (SOBER, *self.templates)}
        if name not in by_name:
            raise unknown_name("template", name, by_name)
        return by_name[name]

    def write(
        self,
        text: str,
        out: str | Path,
        *,
        animated: bool = False,
        overwrite: bool = False,
        comment: str = "",
        **choices: Any,
    ) -> dict[str, Any]:
        """Saves a meme, or a sheet of candidates, and says what it holds. `choices` are those of `make`."""
        out = Path(out)
        several = choices.get("count", 1) > 1
        check_output(out, animated=animated, several=several, overwrite=overwrite)
        found = self.make(text, animated=not several and (animated or out.suffix.lower() == ".gif"), **choices)
        memes = [candidate.meme for candidate in found]
        rendering.save(rendering.sheet(memes) if len(memes) > 1 else memes[0], out, overwrite, comment)
        candidates = {"candidates": [candidate.summary() for candidate in found]} if several else {}
        return found[0].summary() | {"file": str(out)} | candidates

    @cached_property
    def classifier(self) -> "EmotionClassifier":
        """Names a sentence's emotion."""
        from captionzoo.inference.classifier import EmotionClassifier

        return EmotionClassifier.load(self.emotion_run)

    @cached_property
    def captioner(self) -> "MemeCaptioner":
        """Rewrites a sentence as captions."""
        from captionzoo.memes.captioner import MemeCaptioner

        return MemeCaptioner.load(self.run)

    @cached_property
    def joke_writer(self) -> "JokeWriter | None":
        """Writes captions in the captioner's place, if a model was named."""
        if self.model is None:
            return None
        from captionzoo.inference.chat import load_chat_model
        from captionzoo.inference.entailment import default_entailment_model
        from captionzoo.memes.jokes import JokeWriter

        return JokeWriter(load_chat_model(self.model, self.endpoint), default_entailment_model())

    def _mood(self, text: str) -> str:
        return self.classifier.classify([text])[0].label

    def _captions(
        self, text: str, emotion: str, form: str | None, given: Template | None, count: int, seed: int
    ) -> tuple[list[Caption], str | None]:
        """Up to `count` captions, and a note if there are no more."""
        writable = [*FORMS, PLAIN] if self.model else self.captioner.forms
        if form is not None and form not in writable:
            raise unknown_name("form", form, writable)
        forms = {form} if form else self._forms({*FORMS, *writable}, emotion, given)
        if self.joke_writer:
            jokes = self.joke_writer.captions(text, emotion, forms, count, seed)[:count]
            captions = jokes or [last_resort(text, emotion, forms)]
            passed = f"Only {len(jokes)}" if jokes else "None"
            note = f"{passed} of the model's captions kept to the sentence. Try another seed."
            note = note if len(jokes) < count else ""
        else:
            captions, note = _page(self.captioner.captions(text, emotion, forms), count, seed)
        if (form or forms == {CHOICE}) and captions[0].form not in forms:
            raise UserError(
                f'The captioner cannot put this sentence in the form "{forms.pop()}". '
                "Reword it, or write the caption yourself and pass --exact."
            )
        return captions, note or None

    def _forms(self, known: set[str], emotion: str, given: Template | None) -> set[str]:
        """The forms that suit the emotion and have a template that does; failing that, the nearest to it."""
        in_mood = {name for name in known if suits(name, emotion)}
        templates = [given] if given else self.templates
        for names, among in (
            (in_mood, [each for each in templates if each.suits(emotion)]),
            (in_mood, templates),
            (known, templates),
        ):
            if forms := {name for name in names if any(each.fits(name) for each in among)}:
                return forms
        return in_mood - {CHOICE}  # a template that is chosen for nothing, and was asked for by name

    def _suitable(self, caption: Caption, emotion: str, seed: int, exact: bool, animated: bool) -> list[Template]:
        """Templates of the emotion or of none, best first; failing that, the one that is nearest."""
        form = None if caption.form == PLAIN else caption.form
        templates = self.templates
        if exact:
            boxed = with_boxes(templates, len(split_caption(caption.text)))
            templates = boxed if any(each.fits(form) for each in boxed) else templates
        ranked = choose_templates(templates, emotion, form, len(templates), f"{seed} {caption.text}")
        in_mood = [each for each in ranked if each.suits(emotion)] or ranked[:1]
        return [each for each in in_mood if animated and each.animation != each.picture] or in_mood


def make_meme(text: str, out: str | Path, **options: Any) -> dict[str, Any]:
    """One meme in one call. `options` are those of `MemeMaker` and of its `write`."""
    own = {name: options.pop(name) for name in signature(MemeMaker).parameters if name in options}
    return MemeMaker(**own).write(text, out, **options)


def check_request(text: str, emotion: str | None = None, count: int = 1) -> None:
    """Refuses what no meme can be made of, before any model is loaded."""
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise UserError(f"The text is too long: {len(text):,} characters. Shorten it to {MAX_CAPTION_CHARACTERS:,}.")
    check_texts([text if fonts.has_visible_character(text) else ""])
    if emotion and emotion not in EMOTIONS:
        raise unknown_name("emotion", emotion, EMOTIONS)
    if not 1 <= count <= MAX_ON_SHEET:
        raise UsageError(f"A sheet holds from 1 to {MAX_ON_SHEET} memes, not {count}.")


def check_output(out: Path, *, animated: bool, several: bool, overwrite: bool) -> None:
    """Refuses a file that cannot or may not be written, before any model is loaded."""
    rendering.check_destination(out, overwrite)
    if animated and (several or not rendering.can_animate(out)):
        raise UsageError("An animation is one meme in a .gif or .webp file. Change --out, or leave out --animated.")


def _exact_caption(text: str, form: str | None) -> Caption:
    if form is not None and form not in FORMS:
        raise unknown_name("form", form, FORMS)
    return Caption(text, form or recognise_form(text) or PLAIN)


def _page(captions: list[Caption], count: int, seed: int) -> tuple[list[Caption], str]:
    """Each seed takes the next `count` captions. Past the last they come round again, with a note."""
    total = len(captions)
    start = seed * count % total if count < total else 0
    note = f"There {'is only one caption' if total == 1 else f'are only {total} captions'} for this sentence."
    return (captions[start:] + captions[:start])[:count], note if (seed + 1) * count > total else ""
