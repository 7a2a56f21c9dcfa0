"""From a sentence to a picture: its emotion, a caption, a template, and the drawing."""

from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import check_texts
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.memes import fonts
from captionzoo.memes.forms import CHOICE, EMOTIONS, FORMS, PLAIN, recognise_form
from captionzoo.memes.rendering import MAX_CAPTION_CHARACTERS, Meme, can_animate, check_destination, render, save, sheet
from captionzoo.memes.template_folders import BUNDLED, find_template, load_templates
from captionzoo.memes.templates import Template, choose_templates, picture_template

if TYPE_CHECKING:
    from captionzoo.inference.classifier import EmotionClassifier
    from captionzoo.memes.captioner import MemeCaptioner

MAX_ON_SHEET = 64


@dataclass(frozen=True)
class Candidate:
    emotion: str | None  # None for exact text on a given picture, which needs none
    template: str
    form: str
    last_resort: bool
    meme: Meme

    def summary(self) -> dict[str, Any]:
        return {
            "emotion": self.emotion,
            "template": self.template,
            "caption": self.meme.caption,
            "form": self.form,
            "last_resort": self.last_resort,
        }


class MemeMaker:
    """Each model is loaded when it is first needed. Without a run, it is the bundled one."""

    def __init__(
        self,
        run: str | Path | None = None,
        *,
        emotion_run: str | Path | None = None,
        templates: str | Path = BUNDLED,
        template: str | None = None,
        picture: str | Path | None = None,
        font: str | Path | None = None,
    ) -> None:
        if template and picture:
            raise UsageError("Give a template or a picture, not both.")
        for folder, task in ((run, "meme"), (emotion_run, "emotion")):
            if folder is not None:
                Run.find(folder, task)
        for path in (picture, font):
            if path is not None and not Path(path).is_file():
                raise UserError(f"There is no file {path}.")
        self.run, self.emotion_run, self.font = run, emotion_run, Path(font) if font else None
        self.given_picture = bool(template or picture)
        if picture:
            self.templates = [picture_template(Path(picture))]
        else:
            self.templates = [find_template(template, Path(templates))] if template else load_templates(Path(templates))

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
    ) -> list[Candidate]:
        """Up to `count` different memes, best first. With `exact`, the text is the caption."""
        check_request(text, emotion, count)
        if not emotion and not (exact and self.given_picture):
            emotion = self.classifier.classify([text])[0].label
        if not exact:
            captions = self._captions(text, emotion or "", form)
        elif form is None or form in FORMS:
            captions = [(text, form or recognise_form(text) or PLAIN, False)]
        else:
            raise unknown_name("form", form, FORMS)

        chosen: dict[tuple[str, str], Candidate] = {}
        for caption, its_form, is_last_resort in islice(cycle(captions), count):
            suitable = self._suitable(emotion or "", its_form, f"{seed} {caption}", animated)
            if unused := [template for template in suitable if (caption, template.id) not in chosen]:
                shown = {name for _, name in chosen}
                fresh = (each for each in unused if each.id not in shown and emotion in each.emotions)
                template = next(fresh, unused[0]) if unused[0].id in shown else unused[0]
                meme = render(template, caption, animated=animated, font=self.font, shorten=not exact)
                chosen[caption, template.id] = Candidate(emotion, template.id, its_form, is_last_resort, meme)
        return list(chosen.values())

    def draw(self, caption: str, template: str, *, animated: bool = False) -> Meme:
        """A caption as it is, on one of this maker's templates. No model is loaded."""
        by_name = {each.id: each for each in self.templates}
        if template not in by_name:
            raise unknown_name("template", template, by_name)
        return render(by_name[template], caption, animated=animated, font=self.font)

    def write(
        self, text: str, out: str | Path, *, animated: bool = False, overwrite: bool = False, **choices: Any
    ) -> dict[str, Any]:
        """Saves a meme, or a sheet of candidates, and says what it holds. `choices` are those of `make`."""
        out, several = Path(out), choices.get("count", 1) > 1
        check_output(out, animated=animated, several=several, overwrite=overwrite)
        found = self.make(text, animated=not several and (animated or out.suffix.lower() == ".gif"), **choices)
        save(sheet([candidate.meme for candidate in found]) if several else found[0].meme, out, overwrite)
        candidates = {"candidates": [candidate.summary() for candidate in found]} if several else {}
        return found[0].summary() | {"file": str(out)} | candidates

    @cached_property
    def classifier(self) -> "EmotionClassifier":
        from captionzoo.inference.classifier import EmotionClassifier

        return EmotionClassifier.load(self.emotion_run)

    @cached_property
    def captioner(self) -> "MemeCaptioner":
        from captionzoo.memes.captioner import MemeCaptioner

        return MemeCaptioner.load(self.run)

    def _captions(self, text: str, emotion: str, form: str | None) -> list[tuple[str, str, bool]]:
        if form is not None and form not in self.captioner.forms:
            raise unknown_name("form", form, self.captioner.forms)
        known = [*FORMS, *self.captioner.forms]
        forms = {form} if form else {name for name in known if any(each.fits(name) for each in self.templates)}
        # A template that is chosen for nothing, and is asked for by name, takes any top and bottom.
        captions = self.captioner.captions(text, emotion, forms or set(known) - {CHOICE})
        if (form or forms == {CHOICE}) and captions[0].form not in forms:
            raise UserError(
                f'The captioner cannot put this sentence in the form "{forms.pop()}". '
                "Reword it, or write the caption yourself and pass --exact."
            )
        return [(caption.text, caption.form, caption.last_resort) for caption in captions]

    def _suitable(self, emotion: str, form: str, seed: str, animated: bool) -> list[Template]:
        if self.given_picture:
            return self.templates
        ranked = choose_templates(self.templates, emotion, None if form == PLAIN else form, len(self.templates), seed)
        moving = [each for each in ranked if animated and each.animation != each.picture and emotion in each.emotions]
        return moving or ranked


def make_meme(text: str, out: str | Path, **options: Any) -> dict[str, Any]:
    """One meme in one call. `options` are those of `MemeMaker` and of its `write`."""
    own = {name: options.pop(name) for name in signature(MemeMaker).parameters if name in options}
    return MemeMaker(**own).write(text, out, **options)


def check_request(text: str, emotion: str | None = None, count: int = 1) -> None:
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise UserError(f"The text is too long: {len(text):,} characters. Shorten it to {MAX_CAPTION_CHARACTERS:,}.")
    check_texts([text if fonts.has_visible_character(text) else ""])
    if emotion and emotion not in EMOTIONS:
        raise unknown_name("emotion", emotion, EMOTIONS)
    if not 1 <= count <= MAX_ON_SHEET:
        raise UsageError(f"A sheet holds from 1 to {MAX_ON_SHEET} memes, not {count}.")


def check_output(out: Path, *, animated: bool, several: bool, overwrite: bool) -> None:
    check_destination(out, overwrite)
    if animated and (several or not can_animate(out)):
        raise UsageError("An animation is one meme in a .gif or .webp file. Change --out, or leave out --animated.")
