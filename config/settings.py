"""Every setting and its default. `config.loading` reads them from the home folder and the environment."""

import re
import shlex
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Literal
from unicodedata import normalize
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from tzlocal import get_localzone

from config.roles import MINISTRIES, AgentId
from config.words import Translatable

Language = Literal["en", "zh"]
Api = Literal["anthropic", "openai-chat", "openai-responses"]
KeyHeader = Literal["authorization", "x-api-key"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Url = Annotated[str, Field(pattern=r"^https?://\S+$")]
ProjectName = Annotated[str, Field(pattern=r"^\w[\w.-]{0,39}$")]
ServerName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,29}$")]
CommandLine = Annotated[
    list[str], BeforeValidator(lambda line: shlex.split(line) if isinstance(line, str) else line)
]

DEFAULT_MODEL = "claude-sonnet-5-6"
DEFAULT_TRIAGE_MODEL = "claude-haiku-5-5"
TIMEOUTS_S: dict[AgentId, float] = {"taizi": 30, "zhongshu": 300, "menxia": 180, "shangshu": 120}
WORK_TIMEOUT_S = 600
LANGUAGE_NAMES = {"english": "en", "chinese": "zh", "cn": "zh", "中文": "zh", "简体中文": "zh"}
CODERS = {"claude-code": "Claude Code", "codex": "Codex", "opencode": "OpenCode", "kimi": "Kimi Code"}
"""The coding agents that need no `[coders]` section, with the names that their makers give them."""


def language_code(typed: str) -> str:
    """The code in a name such as Chinese, zh-CN, or a locale's en_US.UTF-8."""
    language = re.split("[-_.]", typed.strip().lower())[0]
    return LANGUAGE_NAMES.get(language, language)


def _sandbox_variables(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise ValueError(Translatable("settings.variable_name", name=name))
        if name in ("PATH", "HOME", "TMPDIR"):
            raise ValueError(Translatable("settings.sandbox_variable", name=name))
    return env


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
    )


class EndpointSettings(Section):
    """What belongs to one server: in `[model]`, or in the section of an agent that uses another."""

    api: Api | None = None
    """Unset, that of the preset at the address, or else `anthropic`."""
    api_key: SecretStr | None = None
    base_url: Url | None = None
    key_header: KeyHeader | None = None
    headers: dict[str, SecretStr] = {}
    context_tokens: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    images: bool | None = None
    """Whether the model reads images; unset, the preset says, or else only Claude models do."""

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise ValueError(Translatable("settings.header_name", name=name))
            if not re.fullmatch(r"[ -~]*", value.get_secret_value()):
                raise ValueError(Translatable("settings.header_value", name=name))
        return headers


class ModelSettings(EndpointSettings):
    name: str | None = None
    """The model of every agent that names none of its own."""
    key_header: KeyHeader = "authorization"


class FallbackSettings(ModelSettings):
    """The second provider. It shares nothing with the first, not even a key."""

    name: str


class AgentSettings(EndpointSettings):
    model: str | None = None
    effort: Effort | None = None
    timeout_s: PositiveFloat | None = None
    coder: str | None = None
    """The coding agent that does this ministry's subtasks: one of `CODERS`, or a name under `[coders]`."""


class CoderSettings(Section):
    """Any agent that speaks the Agent Client Protocol on its standard input and output."""

    command: CommandLine = []
    read_only: list[str] = []
    env: dict[str, str] = {}
    """Its variables, in which `{url}`, `{key}` and `{model}` are filled in."""

    @field_validator("env")
    @classmethod
    def _can_be_set(cls, env: dict[str, str]) -> dict[str, str]:
        return _sandbox_variables(env)


class Budget(Section):
    edict_usd: PositiveFloat = 5.0
    daily_usd: PositiveFloat = 20.0
    monthly_usd: PositiveFloat = 100.0
    answer_usd: PositiveFloat = 0.25
    debate_usd: PositiveFloat = 0.25
    # These cap the models that have no known price.
    edict_tokens: PositiveInt = 2_000_000
    daily_tokens: PositiveInt = 8_000_000
    monthly_tokens: PositiveInt = 40_000_000
    answer_tokens: PositiveInt = 200_000
    debate_tokens: PositiveInt = 50_000


class Price(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Limits(Section):
    retry_delays_s: list[NonNegativeFloat] = [5, 15, 30]
    outage_retry_s: PositiveFloat | None = None
    stand_in_s: PositiveFloat = 3600
    reminder_s: PositiveFloat = 4 * 3600
    offer_days: PositiveFloat = 7
    work_max_s: PositiveFloat = 1800
    reply_max_s: PositiveFloat = 1800
    turns: PositiveInt = 250
    clerks_per_ministry: PositiveInt = 3
    clerks: PositiveInt = 12
    message_chars: PositiveInt = 100_000
    attachment_mb: PositiveFloat = 20
    attachments: PositiveInt = 20
    open_edicts: PositiveInt = 2000
    guest_open_edicts: PositiveInt = 10
    messages_per_minute: PositiveInt = 1200
    guest_messages_per_minute: PositiveInt = 60
    command_s: PositiveFloat = 300
    command_memory_mb: PositiveInt = 2048
    command_processes: PositiveInt = 256
    commands_at_once: PositiveInt | None = None
    output_chars: PositiveInt = 30_000
    file_mb: PositiveFloat = 50
    bundle_mb: PositiveFloat = 100
    retention_days: PositiveFloat = 14
    chat_exchanges: NonNegativeInt = 20_000
    pull_request_poll_s: PositiveFloat = 15
    pull_request_days: PositiveFloat = 14

    @property
    def outage_delay_s(self) -> float:
        """The wait between tries during an outage: twice the longest retry delay, unless set."""
        return self.outage_retry_s or max(1.0, 2 * max(self.retry_delays_s, default=30))


class SandboxSettings(Section):
    mode: Literal["auto", "bubblewrap", "landlock", "ask", "none"] = "auto"


class RedisSettings(Section):
    url: SecretStr | None = None


class BackupSettings(Section):
    keep: NonNegativeInt = 3
    """How many daily backups are kept. With 0, none is taken."""


class S3Settings(Section):
    url: Url
    bucket: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    access_key: SecretStr
    secret_key: SecretStr
    region: str = "us-east-1"
    prefix: str = "sansheng"
    addressing: Literal["path", "virtual"] = "path"


class ChannelSettings(Section):
    emperors: list[str] = []
    guests: list[str] = []
    proxy: SecretStr | None = None

    @field_validator("emperors", "guests")
    @classmethod
    def _one_id_each(cls, entries: list[str]) -> list[str]:
        """People type several ids in one pair of quotes."""
        parts = (part for entry in entries for part in re.split("[,;、]", normalize("NFKC", entry)))
        return [id for part in parts for id in cls._ids_in(part.strip()) if id]

    def is_id(self, entry: str) -> bool:
        """False for a username. It lets nobody in, but does not stop the start."""
        return not entry.startswith("@")

    @classmethod
    def _ids_in(cls, text: str) -> list[str]:
        return [text]


class TelegramSettings(ChannelSettings):
    token: SecretStr | None = None
    base_url: Url = "https://api.telegram.org"

    def is_id(self, entry: str) -> bool:
        # Whoever posts as a group or a channel has a negative one.
        return entry.removeprefix("-").isdecimal()

    @classmethod
    def _ids_in(cls, text: str) -> list[str]:
        return text.split()


class FeishuSettings(ChannelSettings):
    app_id: str | None = None
    app_secret: SecretStr | None = None
    base_url: Url = "https://open.feishu.cn"


class SignalSettings(ChannelSettings):
    number: str | None = None
    base_url: Url = "http://127.0.0.1:8080"


class Project(Section):
    repo: str
    """A path or a git URL."""
    branch: str | None = None
    setup: str | None = None
    test: str | None = None
    read_only: list[str] = []
    actions: dict[str, str] = {}
    env: dict[str, str] = {}
    """Variables for its setup, its checks and the agents' commands."""
    test_timeout_s: PositiveFloat | None = None

    @field_validator("env")
    @classmethod
    def _can_be_set(cls, env: dict[str, str]) -> dict[str, str]:
        return _sandbox_variables(env)


class SearchSettings(Section):
    provider: Literal["none", "model", "searxng", "brave"] = "none"
    base_url: Url | None = None
    api_key: SecretStr | None = None
    allow_hosts: list[str] = []
    """Private hosts, or host:port, that may be fetched all the same."""


class VoiceSettings(Section):
    url: Url | None = None
    """The transcriber's full address. Without one, `model` is run here by faster-whisper."""
    api_key: SecretStr | None = None
    model: str | None = None
    usd_per_minute: NonNegativeFloat = 0.006
    max_s: PositiveFloat = 600

    @property
    def enabled(self) -> bool:
        return bool(self.url or self.model)


class McpServer(Section):
    command: CommandLine = []
    url: Url | None = None
    env: dict[str, str | SecretStr] = {}
    token: SecretStr | None = None
    agents: list[AgentId] = [*MINISTRIES, "taizi"]
    safe: list[str] = []
    """The tools that need no tap. Outside a ministry's work, no other is offered."""
    tools: list[str] | None = None
    """If set, the only ones that are offered."""
    timeout_s: PositiveFloat = 60

    @field_validator("env")
    @classmethod
    def _hide_keys(cls, env: dict[str, str | SecretStr]) -> dict[str, str | SecretStr]:
        """Secrets are redacted from results, which must not happen to a path or a language."""
        is_key = re.compile("key|token|secret|pass|credential|auth|cookie", re.IGNORECASE).search
        return {
            name: SecretStr(value) if isinstance(value, str) and is_key(name) else value
            for name, value in env.items()
        }

    @model_validator(mode="after")
    def _one_transport(self) -> "McpServer":
        if bool(self.command) == bool(self.url):
            raise ValueError(Translatable("settings.mcp_transport"))
        if self.command and self.token:
            raise ValueError(Translatable("settings.mcp_token"))
        if self.url and self.env:
            raise ValueError(Translatable("settings.mcp_env"))
        return self


class CourtSettings(Section):
    confirm_plan: bool = False
    morning_hour: Annotated[int, Field(ge=0, le=23)] | None = None


class BoardSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 7891
    url: Url | None = None
    """The address that login links use, when a proxy stands in front."""


class Settings(Section):
    home: Path
    language: Language = "en"
    timezone: str | None = None
    model: ModelSettings = ModelSettings()
    agents: dict[AgentId, AgentSettings] = {}
    fallback: FallbackSettings | None = None
    coders: dict[str, CoderSettings] = {}
    budget: Budget = Budget()
    prices: dict[str, Price] = {}
    limits: Limits = Limits()
    sandbox: SandboxSettings = SandboxSettings()
    redis: RedisSettings = RedisSettings()
    backup: BackupSettings = BackupSettings()
    s3: S3Settings | None = None
    telegram: TelegramSettings = TelegramSettings()
    feishu: FeishuSettings = FeishuSettings()
    signal: SignalSettings = SignalSettings()
    projects: dict[ProjectName, Project] = {}
    search: SearchSettings = SearchSettings()
    voice: VoiceSettings = VoiceSettings()
    mcp: dict[ServerName, McpServer] = {}
    court: CourtSettings = CourtSettings()
    board: BoardSettings | None = None

    @field_validator("language", mode="before")
    @classmethod
    def _without_region(cls, typed: object) -> object:
        return language_code(typed) if isinstance(typed, str) else typed

    def agent(self, agent: AgentId) -> AgentSettings:
        return self.agents.get(agent) or AgentSettings()

    def coder_of(self, agent: AgentId) -> str | None:
        """The name of the agent's coder, however its case and spaces were typed."""
        typed = self.agent(agent).coder
        if typed is None or typed in self.coders:
            return typed
        spellings = {label.lower(): name for name, label in CODERS.items()} | {"claude": "claude-code"}
        spellings |= {re.sub(r"[-_]", " ", name.lower()): name for name in (*CODERS, *self.coders)}
        return spellings.get(re.sub(r"[-_\s]+", " ", typed.lower()), typed)

    def model_of(self, agent: AgentId) -> str:
        default = DEFAULT_TRIAGE_MODEL if agent == "taizi" else DEFAULT_MODEL
        return self.agent(agent).model or self.model.name or default

    def on_fallback(self) -> "Settings":
        """These settings with every agent on the second provider, which must be set."""
        assert self.fallback
        agents = {
            agent: AgentSettings(timeout_s=own.timeout_s, coder=own.coder)
            for agent, own in self.agents.items()
        }
        return self.model_copy(update={"model": self.fallback, "agents": agents})

    def timeout_of(self, agent: AgentId) -> float:
        return self.agent(agent).timeout_s or TIMEOUTS_S.get(agent, WORK_TIMEOUT_S)

    def test_limit_s(self, project: str | None) -> float:
        """The time for one run of the project's test command."""
        own = self.projects.get(project or "")
        return (own and own.test_timeout_s) or self.limits.command_s

    def command_limit_s(self, project: str | None) -> float:
        """The time for any other command there, since it may run the same tests."""
        return max(self.limits.command_s, self.test_limit_s(project))

    def channels(self) -> list[Literal["telegram", "feishu", "signal"]]:
        """The chat platforms whose credentials are set."""
        on: dict[Literal["telegram", "feishu", "signal"], object] = {
            "telegram": self.telegram.token,
            "feishu": self.feishu.app_id and self.feishu.app_secret,
            "signal": self.signal.number,
        }
        return [name for name, credentials in on.items() if credentials]


def zone(settings: Settings) -> tzinfo:
    """The owner's time zone, in which days and months begin: the `timezone` setting, or else the host's."""
    return ZoneInfo(settings.timezone) if settings.timezone else get_localzone()


def local_time(settings: Settings, at: float) -> datetime:
    return datetime.fromtimestamp(at, zone(settings))
