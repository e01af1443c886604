"""Random changes to a certificate, in place. Each does nothing where it finds nothing to change."""

import base64
import copy
import json
import re
import zlib

import numpy as np

from tests.forgeries.places import STEPS, places

NUMBER = re.compile(r"-?\d+([./]\d+)?")
NUMBERS = ["0", "1", "-1", "1/3", "-0.001", "1" + "0" * 400, "1/1" + "0" * 400]
FACTORS = [0, 0.5, 2, 1 + 2.0**-20, 1 - 2.0**-20, 2.0**-140, 1e30]
SHIFTS = [2.0**-149, 2.0**-20, 0.25, 1, 3e38]


def at_a_place(where):
    """Turns a function from a value to a new one into a mutation of some place that `where` allows."""

    def decorator(change):
        def mutation(certificate, rng):
            if found := [place for place in places(certificate) if where(place)]:
                place = rng.choice(found)
                place.set(change(place.get(), rng))

        mutation.__name__ = change.__name__
        return mutation

    return decorator


def value(place):
    return place.container[place.key]


def is_number(place):
    written = isinstance(value(place), str) and place.name != "sha256" and NUMBER.fullmatch(value(place))
    return place.dtype == "<f4" or written


def is_index(place):
    return place.dtype == "<i4" or (type(value(place)) is int and not place.field.startswith("Header"))


def some(array, changed, rng):
    """With one entry changed, or all."""
    chosen = np.arange(len(array)) == rng.randrange(max(len(array), 1))
    return np.where(chosen | (rng.random() < 0.3), changed, array)


def finite(array):
    return array.clip(-3e38, 3e38)


def without_one(items, rng):
    items = [*items]
    return items[: (k := rng.randrange(len(items)))] + items[k + 1 :] if items else items


def with_two_swapped(items, rng):
    items = [*items]
    if len(items) > 1:
        j, k = rng.sample(range(len(items)), 2)
        items[j], items[k] = items[k], items[j]
    return items


def with_one_twice(items, rng):
    """Beside the others, or in the place of one."""
    items = [*items]
    if items:
        k = rng.randrange(len(items))
        items[k : k + rng.randrange(2)] = [copy.deepcopy(rng.choice(items))]
    return items


def rearrangements(noun, where):
    for verb, change in ("dropped", without_one), ("swapped", with_two_swapped), ("repeated", with_one_twice):
        mutation = at_a_place(where)(change)
        mutation.__name__ = f"{verb}_{noun}"
        yield mutation


def dropped_option(certificate, rng):
    optional = "slopes", "tangents", "offsets", "cuts", "split", "stay", "refute", "generators", "keep", "rows", "cases"
    optional += "families", "portions"
    if found := [p for p in places(certificate["steps"], STEPS) if p.name in optional and isinstance(p.key, str)]:
        place = rng.choice(found)
        del place.container[place.key]


def added_option(certificate, rng):
    if batches := [step for step in certificate["steps"] if step["rule"] == "batch"]:
        step = rng.choice(batches)
        step[rng.choice(["intervals", "precise"])] = True
        step.get("refute", {}).update(clip=True)


@at_a_place(lambda place: place.name in ("at", "points"))
def moved_point(old, rng):
    shift = rng.choice(SHIFTS) * rng.choice([1, -1])
    return rng.choice(NUMBERS) if isinstance(old, str) else finite(some(old, old + np.float64(shift), rng))


@at_a_place(is_number)
def flipped_sign(old, rng):
    return ("-" + old).removeprefix("--") if isinstance(old, str) else some(old, -old, rng)


@at_a_place(is_number)
def scaled_number(old, rng):
    factor = np.float64(rng.choice(FACTORS))
    return rng.choice(NUMBERS) if isinstance(old, str) else finite(some(old, old * factor, rng))


@at_a_place(lambda place: place.name == "side" or place.dtype == "u1" or isinstance(value(place), bool))
def flipped_side_or_slope(old, rng):
    if isinstance(old, np.ndarray):
        return some(old, np.where(old, 0, rng.choice([1, 64, 128])), rng)
    return {"lower": "upper", "upper": "lower", True: False, False: True}[old]


@at_a_place(is_index)
def shifted_index(old, rng):
    shift = rng.choice([-2, -1, 1, 2])
    return some(old, abs(old + shift), rng) if isinstance(old, np.ndarray) else abs(old + shift)


def changed_header(certificate, rng):
    header = certificate["header"]
    choices = {
        "claim": ["unsat", "sat", "empty-region"],
        "semantics": ["real", "float32"],
        "errors": [
            {},
            {"Sigmoid": [0.0, 0.0]},
            {"Sigmoid": [-1.0, 1.0]},
            {"Sigmoid": [1e300, 1e300]},
            {"": [1.0, 1.0]},
        ],
        "balance": [[], [0], [100], [-100], [1, 1]],
        "point": [[], *([rng.choice(NUMBERS)] * size for size in (1, 2, 4))],
        "outputs": [["z1"], ["t1"], ["x"], ["z2", "z2"], [""]],
        "replayed": [["exact"], ["onnxruntime"]],
        "models": [header["models"][::-1], header["models"][:1], header["models"] * 2],
    }
    key = rng.choice([*choices, "claim", "semantics"])
    header[key] = rng.choice(choices[key])


# These leave a certificate that the schema allows, and so can follow each other.
WELL_FORMED = [
    *rearrangements("step", lambda place: place.key == "steps"),
    *rearrangements("child", lambda place: place.key == "children"),
    *rearrangements("entry", lambda place: place.dtype or (place.name == "rows" and isinstance(value(place), list))),
    dropped_option,
    added_option,
    moved_point,
    flipped_sign,
    scaled_number,
    flipped_side_or_slope,
    shifted_index,
    changed_header,
]


@at_a_place(lambda place: is_number(place) and len(place.get()))
def number_that_is_not_finite(old, rng):
    bad = rng.choice([np.nan, np.inf, -np.inf])
    return rng.choice([bad, json.dumps(bad), "1/0", "0/0"]) if isinstance(old, str) else some(old, bad, rng)


@at_a_place(lambda place: is_index(place) or place.dtype == "u1")
def index_out_of_range(old, rng):
    if isinstance(old, int):
        return rng.choice([-1, 1000, 2**31 - 1, 2**31, 2**64, 10**400])
    return some(old, rng.choice([129, 255] if old.dtype == "u1" else [-1, -(2**31), 1000, 2**31 - 1]), rng)


def value_of_another_kind(certificate, rng):
    place, other = rng.choices([*places(certificate)], k=2)
    junk = [None, True, 0, 0.5, "", ".", "\0", "\ud800", [], [[]], {}, {"": None}]
    place.container[place.key] = copy.deepcopy(value(other) if rng.random() < 0.3 else rng.choice(junk))


def with_a_changed_byte(data, rng):
    k = rng.randrange(len(data) + 1)
    return data[:k] + rng.randbytes(rng.choice([0, 1, 1, 1])) + data[k + rng.choice([0, 1, 1, 1]) :]


def changed_byte_in_an_array(certificate, rng):
    """Under the compression or over it."""
    if found := [place for place in places(certificate) if place.dtype]:
        place = rng.choice(found)
        data = place.get().tobytes()
        data = rng.choice(
            [zlib.compress(with_a_changed_byte(data, rng)), with_a_changed_byte(zlib.compress(data), rng)]
        )
        place.container[place.key] = base64.b64encode(data).decode()


MALFORMED = [number_that_is_not_finite, index_out_of_range, value_of_another_kind, changed_byte_in_an_array]


def duplicate_key(data, rng):
    key = rng.choice([*re.finditer(rb'"\w+": ', data)])
    _, length = json.JSONDecoder().raw_decode(data[key.end() :].decode())
    return data[: key.end() + length] + b", " + data[key.start() :]


def truncation(data, rng):
    return data[: rng.choice([rng.randrange(len(data)), len(data) - 1, len(data) - 2])]


def changed_byte_in_the_text(data, rng):
    return with_a_changed_byte(data, rng)


# From the bytes of a certificate to other bytes.
OF_TEXT = [duplicate_key, truncation, changed_byte_in_the_text]
NEVER_VALID = [duplicate_key, truncation, number_that_is_not_finite]
