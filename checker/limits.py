"""The limits on a certificate. Passing one can only get it rejected, so nothing here bears on soundness.

The readers state theirs on models and properties, and the limbs theirs on magnitudes.
"""

import math

from checker.errors import Rejected

# Of the format:
ANY_INDEX = 1 << 31  # every id and index is below it
MAX_DIGITS = 100_000  # characters of an exact number
MAX_ARRAY_BYTES = 1 << 28  # of a packed array, unpacked
MAX_LENGTH = 1 << 24  # entries of a packed array whose length no other field fixes
MAX_SHAVED = 1 << 12  # bounds in one step
MAX_LEMMAS = 1 << 12  # that one step declares, or uses as cuts
MAX_LITERALS = 1 << 12  # of one lemma
MAX_UNREFUTED = 1 << 16  # nodes at one time, which a later step may still close

# Of one check, which its user can raise:
MEMORY = 1600  # megabytes
PACKING = 100  # bytes of text that each byte of a gzipped certificate allows, besides a share of the memory

# The bytes of memory, divided by these, are the most:
TEXT_SHARE = 8  # unpacked bytes of a gzipped certificate
CHARACTER_SHARE = 12  # characters of the header or of one step
VALUE_SHARE = 1024  # their JSON values
OPEN_SHARE = 2  # bytes that are kept from step to step

# Reading a number takes time in the square of its digits. Each byte of memory allows so much of that in one step:
SQUARED_DIGITS = 64


class Allowance:
    """The memory that a check may take for a certificate, beyond what the model and the property need."""

    def __init__(self, megabytes: float | None = None) -> None:
        """None is no limit, for a certificate that the same user has just made."""
        self.bytes = math.inf if megabytes is None else megabytes * 1e6

    def require(self, needed: float, what: str) -> None:
        if needed > self.bytes:
            raise self.refusal(f"{what} needs a limit of about {needed / 1e6:,.0f} MB")

    def refusal(self, reason: str) -> Rejected:
        return Rejected("limit", f"{reason}; the memory limit is {self.bytes / 1e6:,.0f} MB, and --memory raises it")


UNLIMITED = Allowance()
