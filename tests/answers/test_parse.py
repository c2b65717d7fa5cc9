import numpy as np
import pytest

from orientprobe import parse_angle
from tests.answers.answers_in_words import ALL, WORKING

ANGLES = [
    ("90", 90, 90),
    ("45.", 45, 45),
    ("Answer: -30", -30, 330),
    ("The second image is rotated 90 degrees clockwise compared to the first image.", 90, 90),
    ("It is rotated 30° counter-clockwise.", 30, 330),
    ("It is turned anticlockwise by about 45 deg.", 45, 315),
    ("Rotated 20 degrees to the left.", 20, 340),
    ("The rotation is -30 degrees, that is, counterclockwise.", -30, 330),
    ("It is rotated 90 degrees clockwise, not counter-clockwise.", 90, 90),
    ("It is rotated 90 degrees counterclockwise (or 270 degrees clockwise).", 90, 270),
    ("It is rotated by 40 degrees. The direction is counterclockwise.", 40, 320),
    ("The 2nd image is rotated approximately 10-15 degrees.", 12.5, 12.5),
    ("Somewhere between 30 and 40 degrees.", 35, 35),
    ("About 80° to 100°.", 90, 90),
    ("It is rotated by forty-five degrees.", 45, 45),
    ("One hundred and eighty degrees", 180, 180),
    ("It made a quarter turn counterclockwise.", 90, 270),
    ("It is rotated by three quarters of a turn.", 270, 270),
    ("The image is upside down.", 180, 180),
    ("The rotation is π/2 radians.", 90, 90),
    ("It is rotated 3pi/4 rad.", 135, 135),
    ("It is rotated by 1 radian.", np.degrees(1), np.degrees(1)),
    (r"The answer is $\boxed{60^\circ}$.", 60, 60),
    (r"So the rotation is \( \frac{\pi}{3} \).", 60, 60),
    ("The vase is rotated by **135 degrees**.", 135, 135),
    ("A 90-degree clockwise rotation.", 90, 90),
    ("It is rotated by 450 degrees.", 450, 90),
    ("It is rotated 22,5 degrees.", 22.5, 22.5),
    ("The second image is not rotated compared to the first.", 0, 0),
    ("The rotation is zero degrees.", 0, 0),
    ("It is not rotated by 90 degrees but by 45 degrees.", 45, 45),
    ("It is rotated by 30 degrees, not 60 degrees.", 30, 30),
    ("If the rotation is zero degrees when the legs are vertical, then the dog is rotated by 70 degrees.", 70, 70),
    ("The cup is rotated by 25 degrees if it is known that the rotation is zero degrees when it is upright.", 25, 25),
    ("The train is tilted 35 degrees from its 0-degree position.", 35, 35),
    ("The legs make 30 degrees with the floor. Rotation = 90 - 30 = 60 degrees.", 60, 60),
    ("At first it looks like 90 degrees. On a closer look, the rotation is 120 degrees.", 120, 120),
    ("It is rotated 15 degrees when its legs are at a 45-degree angle.", 15, 15),
    ("I cannot determine the exact angle, but it appears to be rotated about 30 degrees.", 30, 30),
    ("It is rotated by roughly 45 degrees. It is hard to tell exactly.", 45, 45),
    ("It is rotated 90 degrees. A full rotation is 360 degrees.", 90, 90),
    ("Image 2 shows 3 vases, rotated 10 degrees.", 10, 10),
]


@pytest.mark.parametrize(("text", "stated", "clockwise"), ANGLES)
def test_reads_the_conclusion(text, stated, clockwise):
    answer = parse_angle(text)
    assert (answer.status, answer.stated, answer.clockwise) == (
        "angle",
        pytest.approx(stated),
        pytest.approx(clockwise),
    )


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("It is not possible to determine the rotation.", "undetermined"),
        ("The angle cannot be accurately determined from these images.", "undetermined"),
        ("There is not enough information.", "undetermined"),
        ("If the angle is 45 degrees, the rotation is 45 degrees. Without it, we can't tell.", "undetermined"),
        (
            "The rotation is zero degrees when the legs are vertical. I cannot tell how far it is rotated.",
            "undetermined",
        ),
        ("", "no_answer"),
        ("The 2nd image shows 2 cats.", "no_answer"),
        ("The second one is rotated clockwise.", "no_answer"),
        ("The rotation is zero degrees when the dog's legs are vertical.", "no_answer"),
        ("The dog is tilted, so the rotation is not zero degrees.", "no_answer"),
        ("Is it rotated 90 degrees?", "no_answer"),
        ("Let us work it out. The rotation = " + "45 * 360 / 2 = " * 40 + "45", "no_answer"),
    ],
)
def test_tells_no_answer_from_cannot_be_determined(text, status):
    answer = parse_angle(text)
    assert (answer.status, answer.stated, answer.clockwise) == (status, None, None)


@pytest.mark.parametrize(("text", "expected"), ALL)
def test_answers_in_the_styles_of_models(text, expected):
    answer = parse_angle(text)
    assert (answer.status if answer.clockwise is None else round(answer.clockwise, 1)) == expected


def test_whether_an_answer_was_cut_off_decides_its_last_sentence():
    text = WORKING + "The mug is rotated by 18"
    assert [parse_angle(text, cut_off).clockwise for cut_off in (False, True, None)] == [18, None, None]
    assert parse_angle("It lies on its side.\nAnswer: 27", cut_off=True).status == "no_answer"


def test_a_model_in_a_loop_gives_no_angle():
    assert parse_angle("90 or " * 20_000).status == parse_angle("(" * 50_000 + "if " * 9000).status == "no_answer"


def test_any_number_and_direction_round_trips():
    random = np.random.default_rng(0)
    for degrees in random.uniform(0, 360, 200).round(1):
        direction, sign = [("clockwise", 1), ("counterclockwise", -1)][random.integers(2)]
        text = random.choice(["It is rotated {} degrees {}.", "Roughly {}° {}", "Therefore, the turn is {} deg, {}."])
        assert parse_angle(text.format(degrees, direction)).clockwise == pytest.approx(sign * degrees % 360)


def test_never_fails_on_jumbled_text():
    random = np.random.default_rng(0)
    words = " ".join(text for text, *_ in ANGLES + ALL).split()
    for _ in range(2000):
        answer = parse_angle(" ".join(random.choice(words, random.integers(1, 60))))
        assert answer.clockwise is None or 0 <= answer.clockwise < 360


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(2) The cup turns 45 degrees\n\nIts rim is at 90 degrees.\nA turn of 135 degrees moves the handle.", 45),
        ("(2) The cup turns 45 degrees\n\nIts rim has moved. Therefore, it has turned by 90 degrees.", "unclear"),
        ("(2) The cup turns 45 degrees\n\nWait, the rim is upright, so it has actually turned by 90 degrees.", 90),
        ("My answer:\n(2) The cup turns 45 degrees\nA turn of 135 degrees moves the handle.", 45),
        ("(4) None of these\nA 45 degree turn is a slight rotation.", "no_answer"),
        ("(4) None of these\nIt has turned by roughly 60 degrees.", 60),
        ("(1) It turns 45 degrees\nToo little.\n(2) It turns 90 degrees\nYes.", "unclear"),
        ("(1) It turns 45 degrees\n(2) It turns 90 degrees", "unclear"),
        ("It turns 45 degrees: too little.\nIt turns 180 degrees: the rim is not below.\nIt is turned 90 degrees.", 90),
        ("The cup is turned 45 degrees. So rule (3) No change between them does not apply.", 45),
        ("The cup is turned 45 degrees. It is the same cup, but it is right side up. It has turned 45 degrees.", 45),
        ("The cup has rotated 90 degrees clockwise from the left to right image.", 90),
        ("The cup has rotated 45 degrees clockwise from lying flat to standing upright.", 45),
        ("To get the second image, the first has to be turned 30 degrees clockwise.", 30),
        ("To match the first image, the second has to be turned 30 degrees clockwise.", 330),
        ("The key must rotate 60 degrees clockwise to get there.", 60),
        ("It is not upside down, which would be a 180 degree turn. It is turned by 135 degrees.", 135),
        ("It turns 90 degrees plus an additional 45 degrees.", 135),
        ("The rotation could be anywhere from 0 to 120 degrees.", "no_answer"),
        (f"Its rim is up, which suggests 0° of rotation. {WORKING}It is not possible to tell.", "undetermined"),
        ("<think>It is rotated by 90 degrees.", "no_answer"),
    ],
)
def test_what_only_explains_an_answer_does_not_unsettle_it(text, expected):
    answer = parse_angle(text)
    assert (answer.status if answer.clockwise is None else answer.clockwise) == expected
