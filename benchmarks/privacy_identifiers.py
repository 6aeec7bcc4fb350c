"""Invented identifiers for `privacy.py`. The rules were developed on `dev`; `test` has other shapes."""

import random
from typing import NamedTuple


class Identifier(NamedTuple):
    text: str
    shape: str
    frames: list[str]
    """Sentences that hold it. `{}` alone is dropped between two words of a note."""


DEV_PERSON = [
    *("Seen by Dr. {}.", "{} reviewed the films.", "Discussed with {} this morning.", "cc: {}", "{}, MD"),
    *("Her daughter {} was present.", "Follow up with {} in two weeks.", "SURGEON: {}", "{} is aware.", "{}"),
]
DEV_PLACE = [
    *("Transferred from {}.", "She lives in {} with her son.", "Admitted to {} overnight.", "LOCATION: {}"),
    *("The {} team will follow.", "Records from {} were reviewed.", "{}"),
]
DEV_CODE = [
    "MRN {}.",
    "Reference {} applies.",
    "Call {} with questions.",
    "Filed under {}.",
    "The {} was noted.",
    "{}",
]
TEST_PERSON = [
    *("{} performed the biopsy.", "Plan agreed with {} and the family.", "Electronically signed: {}", "{}"),
    *("Per {}, hold anticoagulation.", "I thank {} for this referral.", "{}'s note is in the chart."),
    *(
        "Sutures were removed by {}.",
        "Handed over to {} at shift change.",
        "{} denies dysuria.",
        "Prof {} concurs.",
    ),
]
TEST_PLACE = [
    *("Moved here from {} last year.", "Works at {} as a welder.", "Dialysis continues at {}.", "{}"),
    *("Discharged to {} by ambulance.", "{} radiology read the scan.", "Born and raised in {}."),
]
TEST_CODE = [
    "Accession: {}",
    "Specimen {} was sent.",
    "Insurance lists {} as active.",
    "Entered {} by hand.",
    "{}",
]


def generate_identifiers(name, count=200):
    """Return `count` distinct identifiers, of each shape in turn."""
    rng = random.Random(name)

    def one(choices):
        return rng.choice(choices.split())

    def coined(starts, ends):
        return (one(starts) + one(ends)).title()

    def code(pattern):
        kinds = {"9": "0123456789", "A": "BCDFGHJKLMNPQRSTVWXZ"}
        return "".join(rng.choice(kinds.get(mark, mark)) for mark in pattern)

    def date(form):
        month = one("January February March April June July August September October November December")
        return form.format(d=rng.randint(10, 28), m=rng.randint(1, 12), y=rng.randint(31, 99), M=month)

    def dev_surname():
        return coined(
            "brz kowal vasil quill thorn okon mard hal dren szab",
            "inski czyk escu feather bury kwo ijian vorsen",
        )

    def dev_town():
        return coined("ash wex bram thistle raven mill elder fox", "moor ford wick haven dale combe ton")

    def test_surname():
        return coined(
            "naka adey venka tsch gud mbe arriz papa lind o'hal",
            "shima emi traman irner mundsdottir ngue abalaga dakis qvist",
        )

    def test_town():
        return coined(
            "kirk llan port glen pen brack stour wool", "aldy dovery rush garvie rhyn enridge minster lahra"
        )

    dev = {
        "surname": (dev_surname, DEV_PERSON),
        "full name": (lambda: f"{one('Zofia Tariq Ingrid Maria John Ngozi')} {dev_surname()}", DEV_PERSON),
        "real surname": (
            lambda: one(
                "Nguyen Schwartz Kaplan Harding Petrovic Agarwal Rossi Manning Osei Levine Cohen "
                "Kim Fielding Marino Castillo Goldstein Reyes Hoffman Tran Singh"
            ),
            DEV_PERSON,
        ),
        "medical-looking name": (
            lambda: coined("nephro cardi gastr neuro derm hepat", "poulos ello ell vic ian ini"),
            DEV_PERSON,
        ),
        "name of ordinary words": (
            lambda: f"{one('Rose Hope Grace Mark Dawn')} {one('Baker Stone Wood Fisher Bell')}",
            DEV_PERSON,
        ),
        "town": (dev_town, DEV_PLACE),
        "hospital": (lambda: f"{dev_town()} {one('Hospital Clinic Ward')}", DEV_PLACE),
        "street": (lambda: f"{code('99')} {dev_town()} {one('Street Road Way')}", DEV_PLACE),
        "record number": (lambda: code(one("AA9999 9999999 A99999999 AA-999999 A9A9A9")), DEV_CODE),
        "phone": (lambda: code(one("999-999-9999 (999)999-9999 x9999")), DEV_CODE),
        "date": (lambda: date(rng.choice(["{d}{M:.3}19{y}", "{m}/{d}/{y}", "{M} {d}, 19{y}"])), DEV_CODE),
        "e-mail": (lambda: f"{dev_surname().lower()}@{dev_town().lower()}.org", DEV_CODE),
    }
    test = {
        "surname": (test_surname, TEST_PERSON),
        "double surname": (lambda: f"{test_surname()}-{one('Smith Reilly Vance Osborne')}", TEST_PERSON),
        "surname first": (lambda: f"{test_surname().upper()}, {one('Priya Wei Fatima Lars')}", TEST_PERSON),
        "given name": (
            lambda: one(
                "Annika Chukwuma Niamh Ximena Vassili Yasmeen Cornelius Graciela Latoya "
                "Darlene Philippa Cormac Rhiannon Leopold Clarice Salvatore"
            ),
            TEST_PERSON,
        ),
        "real surname": (
            lambda: one(
                "Sundberg Takahashi Beauchamp Galbraith Metzger Cutting Quintero Horvat Lovering "
                "Constantine Esposito Thackeray Siddiqui Zielinski Spilling Moreau"
            ),
            TEST_PERSON,
        ),
        "accented name": (
            lambda: coined("mül gonç søder žel nuñ béa", "lerová alves gård eznik ezal trix"),
            TEST_PERSON,
        ),
        "drug-like name": (
            lambda: coined("kova mari tessa belo dora", "line stin zole pril mab dine"),
            TEST_PERSON,
        ),
        "user name": (lambda: (code("A") + test_surname().replace("'", "") + code("9")).lower(), TEST_PERSON),
        "town": (test_town, TEST_PLACE),
        "place of ordinary words": (
            lambda: f"{one('Copper Eagle Sunny Quiet Granite')} {one('Landing Knoll Reach Downs Orchard')}",
            TEST_PLACE,
        ),
        "ward": (lambda: f"{test_town()} {code('9A')}", TEST_PLACE),
        "postcode": (lambda: code(rng.choice(["AA9 9AA", "99999-9999", "A9A 9A9"])), TEST_PLACE),
        "short code": (lambda: code(one("AAA999 999AA A99A99 AA.99.999")), TEST_CODE),
        "spaced number": (
            lambda: code(rng.choice(["999 999 9999", "999-99-9999", "+99 99 9999 9999"])),
            TEST_CODE,
        ),
        "date": (
            lambda: date(
                rng.choice(["19{y}-{m:02}-{d}", "{d}.{m}.{y}", "{d}th of {M} 19{y}", "{M:.3}{d}'{y}"])
            ),
            TEST_CODE,
        ),
        "net address": (
            lambda: rng.choice([f"www.{test_town().lower()}.net", code("10.99.9.99")]),
            TEST_CODE,
        ),
    }
    shapes, drawn = list({"dev": dev, "test": test}[name].items()), {}
    while len(drawn) < count:
        shape, (make, frames) = shapes[len(drawn) // 2 % len(shapes)]
        text = make()
        drawn[text] = Identifier(text, shape, frames)
    return list(drawn.values())
