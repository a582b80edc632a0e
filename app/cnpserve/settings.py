"""The service's settings. Each is also an environment variable: CNP_ and its name in capitals."""

import re
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from cnpserve.errors import TooLargeError


def _default_store() -> SecretStr:
    return SecretStr(f"sqlite:///{user_data_path('cnpserve') / 'sessions.db'}")


def owners_and_keys(text: str) -> list[tuple[str, str]]:
    entries = [entry.partition(":") for entry in text.split(",") if entry.strip()]
    return [(owner.strip(), key.strip()) for owner, _, key in entries]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CNP_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: PositiveInt = 1
    store: SecretStr = Field(default_factory=_default_store)
    wait_replicas: NonNegativeInt = 0
    models: Path | None = None
    api_keys: SecretStr = SecretStr("")
    cors_origins: str = ""
    root_path: str = ""
    access_log: bool = True
    cache_megabytes: PositiveInt = 256
    stall_seconds: PositiveFloat = 15
    max_queue: PositiveInt = 256
    max_sessions: PositiveInt | None = None
    max_body_bytes: PositiveInt = 40 * 2**20
    max_points: PositiveInt = 200_000
    max_targets: PositiveInt = 200_000
    max_quantile_values: PositiveInt = 2_000_000
    max_grid: PositiveInt = 200_000
    max_samples: PositiveInt = 500
    max_sample_values: PositiveInt = 200_000
    max_suggestions: PositiveInt = 256
    max_batch: PositiveInt = 10_000

    def require_at_most(self, limit: str, found: int, what: str) -> None:
        """Refuse a request with more than the setting named `limit` allows."""
        if found > (most := getattr(self, limit)):
            raise TooLargeError(
                f"The request has {min(found, 10**18):,} {what}, and the limit is {most:,} "
                f"(CNP_{limit.upper()}). Send it in parts."
            )

    @field_validator("root_path")
    @classmethod
    def _a_prefix(cls, path: str) -> str:
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", path, re.ASCII):
            raise ValueError("it must be a path such as /cnp, of letters, digits and ._~-")
        return path.rstrip("/")

    @field_validator("api_keys")
    @classmethod
    def _well_formed(cls, secret: SecretStr) -> SecretStr:
        pairs, owners = owners_and_keys(secret.get_secret_value()), dict[str, str]()
        if secret.get_secret_value() and not pairs:
            raise ValueError("it holds no owner:key")
        for number, (owner, key) in enumerate(pairs, 1):
            if not (re.fullmatch(r"[\w.@-]{1,64}", owner) and re.fullmatch(r"[!-~]+", key)):
                raise ValueError(
                    f"entry {number} is not owner:key. An owner is letters, digits and ._@-, and "
                    "a key is ASCII without spaces"
                )
            if owners.setdefault(key, owner) != owner:
                raise ValueError(f"entry {number} gives a second owner the same key")
        return secret
