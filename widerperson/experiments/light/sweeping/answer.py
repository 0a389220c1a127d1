"""What a sweep found, what that assumes and what its terms mean, for a reader who is new to it."""

from math import inf

from widerperson.evaluation.subsets import Subset
from widerperson.experiments.light.lux import like_familiar_light
from widerperson.experiments.light.presentation import images_used
from widerperson.experiments.light.study import Caveat
from widerperson.experiments.light.sweeping.scores import Level, Sweep
from widerperson.report.table import significant

GAINS = {
    "adjusted": (
        "The camera raises its gain (ISO) as the light falls, up to its highest, so the picture "
        "stays bright and gets grainy. Read this one if your camera has automatic exposure, as "
        "most do."
    ),
    "fixed": (
        "The gain stays as it was in full light, so the picture gets darker. Read this one if "
        "your camera's gain is locked."
    ),
    "paper": (
        "The gain rises without limit and the read noise shrinks, as in the low-light paper. No "
        "real camera does that."
    ),
}
_CAMERAS = dict(
    adjusted="adjusted gain (automatic ISO, as in most cameras)",
    fixed="fixed gain (locked ISO)",
    paper="the paper's gain (like no real camera's)",
)


def spell_light(sweep: Sweep, electrons: float) -> str:
    """Such as `about 10 lux (20 electrons per pixel)`."""
    spelled = f"{significant(electrons)} electrons per pixel"
    if not sweep.optics:
        return spelled
    lux = float(f"{sweep.optics.lux(electrons):.2g}")
    return f"about {significant(lux)} lux ({spelled})"


def answer(sweep: Sweep) -> list[str]:
    """Paragraphs, of which the first is one sentence that gives the answer."""
    if sweep.max_missed_percent is None:
        advice = "Give --max-missed PERCENT for the lowest light at which a limit on misses holds."
        paragraphs = [*(_decline(sweep, mode) for mode in sweep.modes), _who_counts(sweep)]
        return [*paragraphs, _basis(sweep), advice]
    first = sweep.answering_mode
    paragraphs = [_verdict(sweep, first), _evidence(sweep, first), _who_counts(sweep)]
    if sweep.curves[first].lowest_levels_e[sweep.subsets[0]].lies != "nowhere":
        paragraphs += [
            f"{_verdict(sweep, mode)} {_evidence(sweep, mode)} The answer above is for {first} "
            "gain, which needs at least as much light."
            for mode in sweep.modes
            if mode != first
        ]
    return [*filter(None, paragraphs), _basis(sweep)]


def _decline(sweep: Sweep, mode: str) -> str:
    """The answer when no limit is given: where most people are missed, or else the darkest."""
    levels = _darker(sweep, mode)
    shown = next(
        (each for each in levels if _missed(sweep, each) > 50), levels[-1] if levels else None
    )
    dark = "and no darker level was tested"
    if shown:
        dark = f"and {_missed(sweep, shown):.1f}% at {spell_light(sweep, shown.electrons)}"
    return (
        f"With {_CAMERAS[mode]}, the detector misses {_missed(sweep, sweep.own_light):.1f}% of "
        f"people in full light {dark}, at a score threshold of {sweep.study.min_score:.4g}."
    )


def _verdict(sweep: Sweep, mode: str) -> str:
    """Only a limit that is established is stated without a proviso in front of it."""
    subset, limit = sweep.subsets[0], f"{sweep.max_missed_percent:g}%"
    lowest, original = sweep.curves[mode].lowest_levels_e[subset], _missed(sweep, sweep.own_light)
    threshold = f"a score threshold of {sweep.study.min_score:.4g}"
    setting, people = f"{_CAMERAS[mode]} and {threshold}", "people"
    if sweep.targets[subset] < max(sweep.targets.values()):
        people += f" ({describe(sweep, subset)})"
    if lowest.lies == "nowhere":
        return (
            f"The detector does not meet the limit of {limit}: at {threshold}, it misses "
            f"{original:.1f}% of {people} even in full light."
        )
    if (electrons := lowest.cautious) is None:
        return (
            f"The limit of {limit} is not established in anything less than full light, where the "
            f"detector misses {original:.1f}% of {people} with {setting}."
        )
    like = f", which is {like_familiar_light(sweep.optics.lux(electrons))}" if sweep.optics else ""
    claim = (
        f"{setting}, the detector misses at most {limit} of {people} down to "
        f"{spell_light(sweep, electrons)}{like}."
    )
    if sweep.has_intervals:
        return f"With {claim}"
    return f"The limit is not established beyond this one video, on which, with {claim}"


def _evidence(sweep: Sweep, mode: str) -> str:
    """How sure the verdict is, what it costs in false alarms, and where the limit is broken."""
    assert sweep.max_missed_percent is not None
    subset, limit, levels = sweep.subsets[0], sweep.max_missed_percent, _darker(sweep, mode)
    lowest, sentences = sweep.curves[mode].lowest_levels_e[subset], []
    if reach := lowest.cautious:
        held = [sweep.own_light, *(each for each in levels if each.electrons >= reach)]
        alarms = max(each.false_alarms_per_image[subset].value or 0 for each in held)
        sentences.append(
            f"There it misses {_missed(sweep, held[-1]):.1f}%, against "
            f"{_missed(sweep, sweep.own_light):.1f}% in full light. Down to there it raises "
            f"{f'up to {significant(alarms, 2)}' if alarms else 'no'} false alarms per image."
        )
    if lowest.value and sweep.has_intervals:
        sentences.append(_certainty(sweep, mode))
    failed = next((each for each in levels if _missed(sweep, each) > limit), None)
    if lowest.lies == "under" or not levels:
        sentences.append("No darker level was tested.")
    elif failed and lowest.lies != "nowhere":
        sentences.append(
            f"The first level that breaks the limit is {spell_light(sweep, failed.electrons)}, "
            f"with {_missed(sweep, failed):.1f}% missed."
        )
    darker = [each for each in levels if each.electrons < (lowest.value or inf)]
    if again := [each for each in darker if _missed(sweep, each) <= limit]:
        sentences.append(
            f"It is within the limit at {spell_light(sweep, again[0].electrons)}, but that does "
            "not count, because it fails in brighter light."
        )
    return " ".join(sentences)


def _certainty(sweep: Sweep, mode: str) -> str:
    curve, subset = sweep.curves[mode], sweep.subsets[0]
    lowest = curve.lowest_levels_e[subset]
    measured = f"down to {spell_light(sweep, lowest.value or 0)}"
    if lowest.high is None:
        first = _darker(sweep, mode)[0].electrons
        top = [sweep.own_light, *(each for each in curve.falling if each.electrons >= first)]
        return (
            f"The measured share stays within the limit {measured}, but even in the brightest "
            "light its 95% interval reaches "
            f"{max(each.missed_percent[subset].high or 0 for each in top):.1f}%, so more images "
            "are needed to show that the limit holds."
        )
    cautious = "The whole 95% interval stays within the limit that far"
    if lowest.value == lowest.high:
        return f"{cautious}."
    return f"{cautious}; the measured share alone does {measured}."


def _darker(sweep: Sweep, mode: str) -> list[Level]:
    """The levels under full light, from bright to dark."""
    return [i for i in sweep.curves[mode].falling if i.electrons < sweep.own_light.electrons]


def _missed(sweep: Sweep, level: Level, subset: str | None = None) -> float:
    return level.missed_percent[subset or sweep.subsets[0]].value or 0


def _who_counts(sweep: Sweep) -> str:
    if not sweep.rules:
        return (
            f"The people are the {len(sweep.subjects):,} best lit among those of usual shape, out "
            f"of {sweep.annotated_people:,}. Others may be harder to find."
        )
    first, widest = sweep.subsets[0], max(sweep.subsets, key=lambda name: sweep.targets[name])
    text = f"This counts only people who are {describe(sweep, first)} (the subset “{first}”)."
    if sweep.targets[widest] > sweep.targets[first]:
        missed, limit = _missed(sweep, sweep.own_light, widest), sweep.max_missed_percent
        text += (
            f" Of those {describe(sweep, widest)} (“{widest}”), it misses {missed:.1f}% in full "
            f"light{', which breaks the limit' if limit is not None and missed > limit else ''}."
        )
    return text


def _basis(sweep: Sweep) -> str:
    """The assumptions that a reader must not miss."""
    study, used = sweep.study, len({subject.image for subject in sweep.subjects})
    text = f"The darkness is simulated. The images are {images_used(study, used)}."
    if optics := sweep.optics:
        text += f" Lux is estimated for {optics.describe()}, and may be off twofold or more."
    return " ".join([*study.warnings, text])


def describe(sweep: Sweep, subset: str) -> str:
    """Who is in a subset. Visibility is left out where the data does not state any."""
    if not sweep.rules:
        return "darkened one by one"
    ranges = _subset(sweep, subset)
    words = [_range(ranges.min_height_px, ranges.max_height_px, " px tall")]
    if ranges.min_visibility == inf:
        words.append("not hidden")
    elif sweep.study.truth.states_visibility:
        words.append(_range(100 * ranges.min_visibility, 100 * ranges.max_visibility, "% visible"))
    return " and ".join(filter(None, words)) or "annotated"


def _range(low: float, high: float, unit: str) -> str:
    """Empty if neither end limits anything.

    >>> [_range(low, high, "%") for low, high in ((65, inf), (20, 65), (0, 65), (0, inf))]
    ['at least 65%', '20 to 65%', 'at most 65%', '']
    """
    if low > 0:
        return f"at least {low:g}{unit}" if high == inf else f"{low:g} to {high:g}{unit}"
    return "" if high == inf else f"at most {high:g}{unit}"


def _subset(sweep: Sweep, name: str) -> Subset:
    assert sweep.rules
    return next(each for each in sweep.rules.subsets if each.name == name)


def assumptions(sweep: Sweep) -> dict[str, str]:
    """What must be true of the reader's case for the answer to carry over, by topic."""
    study = sweep.study
    used = len({subject.image for subject in sweep.subjects})
    dataset = f"{study.truth.root.resolve().name} ({study.truth.source.name})"
    precision = f" It ran in {study.precision}." if study.precision else ""
    return {
        "Scenes": (
            f"Your scenes are like those of {dataset} in viewpoint, distance and crowding. Images "
            f"used: {images_used(study, used)}, with hash {study.truth.sha256()[:8]}."
        ),
        "Darkness": (
            "It is simulated: the whole image is dimmed evenly, and gets the shot noise and read "
            "noise of that light. The exposure time stays the same. There is no glare, no added "
            "motion blur and no denoising."
        ),
        "Sensor": _about_sensor(sweep),
        "Lux": _about_lux(sweep),
        "Detector": (
            f"It is used with a score threshold of {study.min_score:.4g}, and each image is judged "
            f"alone, with no tracking.{precision}"
        ),
    }


def _about_sensor(sweep: Sweep) -> str:
    study = sweep.study
    text = f"Your sensor has the noise and the highest gain of the one used here ({study.sensor})."
    if Caveat.ILLUSTRATIVE in study.caveats:
        text += " That one is no real camera's. The command rawlight calibrate measures yours."
    if Caveat.SIMULATED in study.caveats:
        text += (
            " The images are ordinary (sRGB) pictures, which are taken as noise-free light and "
            "get that sensor's noise, pixel for pixel."
        )
    return text


def _about_lux(sweep: Sweep) -> str:
    if not (optics := sweep.optics):
        return (
            "Not estimated. To get it, give your camera's --f-number, --exposure-ms and --pixel-um."
        )
    return (
        f"The camera has {optics.describe()}, and the resolution of these images. "
        f"{'The scene' if sweep.rules else 'A person'} "
        f"reflects {100 * optics.reflectance:g}% of the light on average, the lens passes "
        f"{100 * optics.transmission:g}%, and the sensor detects {100 * optics.efficiency:g}% of "
        f"the photons. Then 1 lux gives {significant(optics.electrons(1))} electrons per pixel. "
        "Lamp colour and clothing change that by a factor of two or more, so leave a margin."
    )


def terms(sweep: Sweep) -> dict[str, str]:
    """A line on each term that the page uses."""
    original = spell_light(sweep, sweep.own_light.electrons)
    meanings = {
        "Electrons": (
            "The light that one pixel collects in one exposure, whatever the gain, averaged over "
            f"{'the image' if sweep.rules else 'the person'}. Half the light gives half as many. "
            "The symbol is e."
        ),
        "Lux": "The light that falls on the scene, as a light meter reads it.",
        "Full light": f"The images before darkening. Their median corresponds to {original}.",
    }
    for mode, meaning in GAINS.items():
        if mode in sweep.curves:
            meanings[f"{mode.capitalize()} gain"] = meaning
        elif mode != "paper":
            meanings[f"{mode.capitalize()} gain"] = (
                f"{meaning} It was not run here: add --gain-mode {mode}."
            )
    meanings |= _scoring_terms(sweep)
    if sweep.has_intervals:
        meanings["95% interval"] = (
            "How much a figure would vary on other images of the same kind. It does not cover an "
            "error in the sensor's gain or in lux."
        )
    return meanings


def _scoring_terms(sweep: Sweep) -> dict[str, str]:
    rules, score = sweep.rules, f"{sweep.study.min_score:.4g}"
    overlap = rules.min_overlap if rules else 0.5
    meanings = {
        "Score threshold": (
            "The detector gives each box a score, and only those that reach the threshold count. "
            "A lower one misses fewer people and raises more false alarms."
        ),
        "Missed": (
            f"No box with a score of {score} or more fits the person. To fit, the two boxes must "
            f"share {overlap:.0%} of the area that they cover together (their IoU)."
        ),
        "False alarm": (
            f"A box with a score of {score} or more that fits nobody, or a second box on one "
            "person. Boxes on ignore regions, or on people outside the subset, are left out."
        ),
    }
    if not rules:
        return meanings | {
            "AP, mAP": (
                "Average precision, which falls with both misses and false alarms. AP50 asks for "
                "an IoU of 0.5, and mAP averages IoUs from 0.5 to 0.95. Higher is better."
            )
        }
    subset = _subset(sweep, sweep.subsets[0])
    if rules.height_slack and (least_px := subset.min_height_px / rules.height_slack):
        meanings["False alarm"] += (
            f" In subset {subset.name}, so are boxes under {least_px:g} px tall."
        )
    return meanings | {
        "Subset": (
            f"The people who count, by the {rules.name} protocol: by their height in the image, "
            "and by their visibility, which is the share of them that is not hidden."
        ),
        "MR": (
            "The log-average miss rate, which benchmarks report: the share missed, averaged over "
            "the score thresholds that give 0.01 to 1 false alarms per image. Lower is better."
        ),
    }
