"""From an access token to the principal that it names."""

import time
from collections.abc import Mapping

import jwt

from mcp_warrant.config.model import Auth
from mcp_warrant.core.call import LOCAL, Principal
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.service.keys import ALGORITHMS, Keys

TOKEN_LENGTH = 16 * 1024
SUBJECT_LENGTH = 255
EARLY_SECONDS = 30
"""How far the issuer's clock may be ahead of ours. Expiry gets no such allowance."""

# Fixed texts, since they go into a header and PyJWT's own can quote the token.
_PROBLEMS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "the token has expired",
    jwt.ImmatureSignatureError: "the token is not valid yet",
    jwt.InvalidAudienceError: "the token is for another audience",
    jwt.InvalidIssuerError: "the token is from another issuer",
    jwt.InvalidSignatureError: "the token's signature is wrong",
    jwt.InvalidKeyError: "the token's key is too weak, or unfit for its algorithm",
    jwt.MissingRequiredClaimError: "the token lacks one of iss, aud, exp and sub",
}


class InvalidToken(WarrantError):
    """The message quotes nothing of the token."""


class MissingScope(InvalidToken):
    pass


async def verify(token: str, auth: Auth, keys: Keys) -> Principal:
    """Raises InvalidToken, or IssuerError if the keys can't be had."""
    try:
        claims = await _signed_claims(token, auth, keys)
    except jwt.PyJWTError as error:
        raise InvalidToken(_PROBLEMS.get(type(error), "the token is no well-formed JWT")) from None
    subject = claims["sub"]
    # LOCAL is whoever sits at the host's terminal; a token must not inherit their grants and entries.
    if not 0 < len(subject) <= SUBJECT_LENGTH or not subject.isprintable() or subject == LOCAL.id:
        raise InvalidToken("the token's subject can't name a caller")
    principal = Principal(subject, {**claims, "id": subject})
    granted = claim_values(principal, "scope") or claim_values(principal, "scp")
    if not set(auth.scopes) <= set(" ".join(granted).split()):
        raise MissingScope("the token lacks a required scope")
    return principal


def claim_values(principal: Principal, name: str) -> list[str]:
    """The strings in a claim. `a.b` is the claim of that very name if there is one, else a nested one."""
    value: object = principal.claims
    for step in [name] if name in principal.claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


async def _signed_claims(token: str, auth: Auth, keys: Keys) -> JsonObject:
    if len(token) > TOKEN_LENGTH:
        raise InvalidToken(f"the token is longer than {TOKEN_LENGTH} characters")
    header = jwt.get_unverified_header(token)
    algorithm = str(header.get("alg"))
    if algorithm not in ALGORITHMS:
        raise InvalidToken("the token is not signed with a public-key algorithm")
    key = await keys.find(header.get("kid"), algorithm)
    if key is None:
        raise InvalidToken("the issuer publishes no key for this token")
    claims = jwt.decode(
        token,
        key,
        issuer=auth.issuer,
        audience=auth.audience or auth.resource,
        leeway=EARLY_SECONDS,
        options={"require": ["iss", "aud", "exp", "sub"], "enforce_minimum_key_length": True},
    )
    if not isinstance(claims["exp"], int | float) or has_expired(claims):
        raise jwt.ExpiredSignatureError
    return claims


def has_expired(claims: Mapping[str, Json]) -> bool:
    return bool(claims["exp"] <= time.time())
