"""Our own rules, for what ruff and detect-secrets miss: other languages, logging, debug modes, plain HTTP."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from config.words import Words
from pipeline.scanners.changes import Change, Hit, Line, is_test

PROSE_AND_DATA = (".md", ".rst", ".txt", ".adoc", ".csv", ".tsv", ".svg", ".lock", ".log", ".jsonl")
COMMENT = re.compile(r"\s*(#|//|/\*|\* |<!--|-- )")


@dataclass(frozen=True)
class Pattern:
    """Patterns ignore case. `name` is also the key of the reason, under `red_line`."""

    rule: str
    name: str
    line: str
    unless: str | None = None
    """Excuses the line."""
    unless_in_file: str | None = None


def either(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


SQL = either(
    r"\bselect\s[^;]*\sfrom\s",
    r"\binsert\s+into\s",
    r"\bupdate\s+\S+\s+set\s",
    r"\bdelete\s+from\s",
    r"""["'`]\s*(?-i:WHERE|AND|OR)\s+[\w.]+\s*(?:=|<|>|like\b|in\b)""",
    r"""["'`]\s*order by\s""",
)
# A value spliced into a string: by concatenation, interpolation or formatting.
SPLICE = either(
    r"""["'`]\s*\+\s*[a-z_$(]""",
    r"""["']\s*\.\s*\$""",
    r"[$#]\{",
    r"\{[a-z_][\w.\[\]()'\"]*\}",
    r"""["']\s*%\s*[\w(]""",
    r"""["']\.format\(""",
    r"\$(?-i:[a-z_])\w*",
)
FORMATTED = r"(?:sprintf|string\.format|format!)\("
REQUEST = either(
    r"\breq(?:uest)?\.(?:args|form|files|values|json|query|params|body|get\b|post\b|getparameter)",
    r"\$_(?:get|post|request|cookie)\b",
    r"\bparams\[",
    r"\br\.(?:url\.query|formvalue)",
)
SENSITIVE = (
    r"(?:password|passwd|pwd|secret|token|api_?key|authorization|ssn|id_?card|card_?number|cvv)(?![a-z_])"
)
LOG_CALL = either(
    r"\b(?:log|logger|logging|console|slog|fmt|system\.out)\.\w+\(",
    r"\b(?:print|error_log|(?:info|debug|warn|error|println)!)\(",
)
RESPONSE = r"(?:\breturn\b|\bres\.|\bresponse\b|\bhttp\.error|\becho\b|\brender\b)"
LOCAL_HOST = either(
    r"localhost|127\.|0\.0\.0\.0|\[::1\]|[\w.-]*\.(?:local|localhost|test|invalid)\b",
    r"(?:www\.)?example\.(?:com|org|net)\b",
    # Names of XML vocabularies and licences, which nothing connects to.
    r"[\w.]*(?:w3|apache|json-schema|openxmlformats|purl|xmlsoap|springframework|sitemaps)\.org|schemas?\.",
)

PATTERNS = (
    Pattern(
        "R01",
        "sql",
        either(SQL + ".*" + SPLICE, FORMATTED + ".*" + SQL + ".*%[sv]"),
        unless=r"\bsql`|\$queryRaw`|placeholders|<select",
    ),
    Pattern(
        "R01",
        "shell",
        either(
            r"""["'](?:/bin/)?(?:ba|z)?sh["']\s*[,)].{0,12}["']-c["']\s*[,)]\s*(?:[a-z_]|.*""" + SPLICE + ")",
            r"(?:(?<![.\w])(?:exec|execsync|system|shell_exec|passthru|popen)|(?:child_process|cp|getruntime\(\))\.exec(?:sync)?)\s*\(.*"
            + SPLICE,
        ),
        unless=r"escapeshellarg|shellescape|shlex\.quote",
    ),
    Pattern(
        "R01",
        "eval",
        either(
            r"""(?<![.\w])eval\s*\(\s*[^"'\s)]""", r"\bnew (?-i:Function)\(", r"""^\s*eval\s+"?\$(?!\()"""
        ),
        unless=r"\b(?:def|function|fn|func)\s+eval",
    ),
    Pattern(
        "R01",
        "html",
        either(
            r"""\.(?:inner|outer)html\s*\+?=\s*(?:[a-z_$]|["'`].*""" + SPLICE + ")",
            r"dangerouslysetinnerhtml|\bv-html=|\|\s*safe\b|\.html_safe\b|(?-i:template\.HTML)\(|document\.write\(\s*\w",
            r"\b(?:echo|print)\b.*\$_(?:get|post|request|cookie)\b",
            r"(?:\.send\(|\breturn\b).*<\w+>.*" + REQUEST,
            r"""render_template_string\((?:f["']|.*["']\s*[+%])""",
        ),
        unless=r"sanitiz|purify|escape|htmlspecialchars|htmlentities",
    ),
    Pattern(
        "R02",
        "open_route",
        either(
            r"\b(?:app|router|api|bp|blueprint|r|mux)\.(?:delete|put|patch)\(\s*[\"'`]/",
            r"\.route\(.*methods.*(?:delete|put|patch)|@(?:delete|put|patch)mapping",
            r"""(?:\.(?:route|get|post|handlefunc)|mapping)\(\s*["'`][^"'`]*/(?:admin|internal)""",
        ),
        unless_in_file=r"auth|login|permission|current_user|jwt|require_?(?:admin|role|user)|secured|rolesallowed",
    ),
    Pattern(
        "R02",
        "auth_off",
        either(
            r"""verify_signature["']?\s*[:=]\s*false|algorithms?["']?\s*[:=]\s*\[?\s*["']none""",
            r"@csrf_exempt|csrf\(\)\.disable|anyrequest\(\)\.permitall|permission_classes\s*=.*allowany",
            r"skip_before_action\s+:(?:authenticate|verify_authenticity)",
        ),
    ),
    Pattern(
        "R02",
        "literal_credential",
        either(
            r"""(?:token|password|passwd|secret|api_?key)["']?\s*(?::=|={1,3}|:|\.equals\()\s*["'](?=[^"'\s]*\d)[\w!@#%^&*+/=.-]{6,}["']""",
            r"^\s*(?:export\s+|env\s+|-\s+)?(?-i:[A-Z_]*(?:TOKEN|PASSWORD|SECRET|SECRET_KEY|API_KEY))=[\w!@#%^&*+/=.-]{6,}\s*$",
            r"""["']bearer [\w.~+/-]{16,}""",
        ),
        unless=r"your|example|placeholder|change.?me|xxx",
    ),
    Pattern(
        "R03",
        "weak_password_hash",
        either(
            r"\b(?:md5|sha-?1|sha-?256|sha-?512)(?:hex)?\b.*(?:password|passwd|pwd)",
            r"(?:password|passwd|pwd)\w*\s*:?=.*\b(?:md5|sha1|b64encode|btoa)\b",
        ),
        unless=r"pbkdf2|hmac|scrypt|bcrypt|argon",
    ),
    Pattern(
        "R03",
        "plain_password",
        either(
            r"\binsert\s+into\s.*[(,\s]password\s*[,)]",
            r"\.password\s*=\s*" + REQUEST,
            r"(?:create|save|insert\w*)\(.*password\s*[=:]\s*" + REQUEST,
        ),
        unless_in_file=r"hash|bcrypt|scrypt|argon|pbkdf2|create_user",
    ),
    Pattern(
        "R04",
        "unverified_install",
        either(
            r"\b(?:curl|wget)\s[^|]*\|\s*(?:sudo\s+)?(?:ba|z)?sh\b",
            r"--trusted-host\b|--allow-unauthenticated",
        ),
    ),
    Pattern(
        "R05",
        "logged_secret",
        LOG_CALL
        + either(
            # As an argument or an operand, outside the quotes; or interpolated, inside them.
            r"""(?:[^"'`]|"[^"]*+"|'[^']*+'|`[^`]*+`)*?""" + SENSITIVE,
            r".*\{[\w.\[\"']*" + SENSITIVE,
            r""".*\w(?:\[|\.get\()["']""" + SENSITIVE,
        ),
        unless=r"mask|redact|\blen\(|\.length|\[-?\d*:-?\d*\]|\bbool\(",
    ),
    Pattern(
        "R06",
        "untrusted_target",
        r"(?:\b(?:open|send_?file|readfile(?:sync)?|createreadstream|servefile|file_get_contents|redirect|fetch|urlopen"
        r"|requests\.get|axios\.get|http\.get|path\.join|filepath\.join|file|file\.read"
        r"|unlink|remove)\s*\(|\b(?:include|require|redirect_to)\b).*" + REQUEST,
        unless=r"secure_filename|basename|safe_join|url_for|sanitiz|validat",
    ),
    Pattern(
        "R06",
        "deserialised",
        r"\bunserialize\(|new objectinputstream|marshal\.load\b|binaryformatter|params\.permit!|\.permit!",
    ),
    Pattern(
        "R07",
        "debug_on",
        either(
            r"""^\s*(?:export\s+|env\s+|-\s+)?(?:(?:app|flask|django)[._])?debug\s*[=:]\s*["']?(?:true|1|on)\b""",
            r"""config\[["']debug["']\]\s*=\s*true|display_errors["']?\s*[,=]\s*["']?(?:1|on|true)""",
            r"include-stacktrace\s*[=:]\s*always|gin\.debugmode|(?:fastapi|starlette)\(.*debug\s*=\s*true",
        ),
    ),
    Pattern(
        "R07",
        "stack_shown",
        either(
            RESPONSE + r".*\b(?:e|ex|err|error)\.(?:stack|backtrace)\b",
            RESPONSE + r".*(?:format_exc\(|getstacktrace|gettraceasstring|debug\.stack\()",
            r"printstacktrace\(\s*\w+\.getwriter",
        ),
    ),
    Pattern(
        "R08",
        "plain_http",
        rf"\b(?:http|ws|ftp)://(?!{LOCAL_HOST})[\w-]+\.[\w.-]+",
        unless=r"xmlns|doctype|schemalocation|licen[sc]e",
    ),
    Pattern(
        "R08",
        "tls_off",
        either(
            r"""insecureskipverify:\s*true|rejectunauthorized["']?\s*:\s*false|node_tls_reject_unauthorized\W+0""",
            r"verify_none|cert_none|check_hostname\s*=\s*false|ssl_verifypeer\W+(?:false|0)|noophostnameverifier",
            r"danger_accept_invalid_certs\(true|sslmode=disable|sslverify\W+false|secure_ssl_redirect\s*=\s*false",
            r"\bcurl\s(?:.*\s)?(?:-[a-z]*(?-i:k)[a-z]*|--insecure)\s|--no-check-certificate",
        ),
    ),
)


def pattern_findings(change: Change, lines: list[Line], words: Words) -> Iterator[Hit]:
    if change.suffix in PROSE_AND_DATA or is_test(change.path):
        return
    code = [(number, line) for number, line in lines if not COMMENT.match(line)]
    for pattern in PATTERNS:
        search = re.compile(pattern.line, re.IGNORECASE).search
        numbers = [number for number, line in code if search(line) and not _holds(pattern.unless, line)]
        if numbers and not _holds(pattern.unless_in_file, change.text):
            reason = words.line(f"red_line.{pattern.name}")
            yield from (Hit(pattern.rule, change.path, number, reason) for number in numbers)


def _holds(pattern: str | None, text: str) -> bool:
    return pattern is not None and re.search(pattern, text, re.IGNORECASE) is not None
