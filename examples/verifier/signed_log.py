"""The cryptography of an export: RFC 6962 trees, RFC 8032 signatures and C2SP signed notes."""

from __future__ import annotations

import base64
import hashlib

Point = tuple[int, int, int]

# Edwards25519: the field, the order of the base point, and the curve's constant.
P = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P
BASE = (4 * pow(5, -1, P) % P).to_bytes(32, "little")


class Untrue(Exception):
    """Something is not what was signed."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Untrue(otherwise)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def leaf_hash(entry: str) -> bytes:
    return sha256(b"\0" + entry.encode())


def left_size(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << ((size - 1).bit_length() - 1)


def root_of(leaves: list[bytes]) -> bytes:
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256(b"")
    middle = left_size(len(leaves))
    return sha256(b"\1" + root_of(leaves[:middle]) + root_of(leaves[middle:]))


def root_by_proof(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    """The root that an audit path leads to. A path of the wrong length leads to none."""
    if size == 1 or not proof:
        return leaf if size == 1 and index == 0 and not proof else b""
    middle, rest, sibling = left_size(size), proof[:-1], proof[-1]
    if index < middle:
        below = root_by_proof(leaf, index, middle, rest)
        return below and sha256(b"\1" + below + sibling)
    below = root_by_proof(leaf, index - middle, size - middle, rest)
    return below and sha256(b"\1" + sibling + below)


def add(first: Point, second: Point) -> Point:
    """The curve's addition law in projective coordinates. It also doubles."""
    (x1, y1, z1), (x2, y2, z2) = first, second
    zz = z1 * z2 % P
    twist = D * x1 * x2 * y1 * y2 % P
    under_x, under_y = zz * zz + twist, zz * zz - twist
    x = zz * (x1 * y2 + y1 * x2) * under_y
    y = zz * (y1 * y2 + x1 * x2) * under_x
    return x % P, y % P, under_x * under_y % P


def times(count: int, point: Point) -> Point:
    total = (0, 1, 1)
    for bit in f"{count:b}":
        total = add(total, total)
        if bit == "1":
            total = add(total, point)
    return total


def decoded(encoded: bytes) -> Point:
    is_odd, y = divmod(int.from_bytes(encoded, "little"), 2**255)
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    guess = pow(square, (P + 3) // 8, P)
    roots = [x for x in (guess, guess * pow(2, (P - 1) // 4, P) % P) if x * x % P == square]
    require(y < P and roots and (roots[0] or not is_odd), "a key or a signature is off the curve")
    return (roots[0] if roots[0] % 2 == is_odd else P - roots[0]), y, 1


def signs(key: bytes, message: bytes, signature: bytes) -> bool:
    commitment, scalar = signature[:32], int.from_bytes(signature[32:], "little")
    if len(key) != 32 or len(signature) != 64 or scalar >= ORDER:
        return False
    challenge = int.from_bytes(hashlib.sha512(commitment + key + message).digest(), "little")
    x1, y1, z1 = times(scalar, decoded(BASE))
    x2, y2, z2 = add(decoded(commitment), times(challenge % ORDER, decoded(key)))
    return (x1 * z2 - x2 * z1) % P == 0 and (y1 * z2 - y2 * z1) % P == 0


def fingerprint(public_key: str) -> str:
    key = base64.b64decode(public_key.split("+", 2)[2])[1:]
    return "SHA256:" + base64.b64encode(sha256(key)).decode().rstrip("=")


def signed_lines(note: str, public_key: str, what: str) -> list[str]:
    """The lines of a note's text, which the key `NAME+ID+BASE64` must have signed."""
    name, key_id, encoded = public_key.split("+", 2)
    key = base64.b64decode(encoded, validate=True)
    derived = sha256(name.encode() + b"\n" + key)[:4]
    require(key[:1] == b"\1" and derived.hex() == key_id, f"the signer of {what} is no Ed25519 key")
    text, _, signatures = note.rpartition("\n\n")
    lead = f"\N{EM DASH} {name} "
    own = [
        base64.b64decode(it[len(lead) :]) for it in signatures.split("\n") if it.startswith(lead)
    ]
    holds = any(it[:4] == derived and signs(key[1:], f"{text}\n".encode(), it[4:]) for it in own)
    require(holds, f"{what} has no valid signature")
    return text.split("\n")
