"""Fake secrets, made at run time so that the repository holds none."""

import random
import string

LETTERS = string.ascii_letters + string.digits


def noise(length, alphabet=LETTERS):
    return "".join(random.Random(length).choices(alphabet, k=length))


def pem(kind="RSA "):
    label = f"{kind}PRIVATE" + " KEY-----"
    return f"-----BEGIN {label}\n{noise(64)}\n{noise(63)}=\n-----END {label}"


KEYS = {
    "aws": "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "alibaba": "LTAI" + noise(20),
    "tencent": "AKID" + noise(32),
    "azure": "AccountKey=" + noise(86) + "==",
    "google": "AIza" + noise(35),
    "github": "ghp_" + noise(36),
    "gitlab": "glpat-" + noise(20),
    "anthropic": "sk-ant-" + "api03-" + noise(93) + "AA",
    "openai": "sk-proj-" + noise(80),
    "hugging_face": "hf_" + noise(34),
    "stripe": "sk_live_" + noise(24),
    "slack": "xoxb-" + noise(12, string.digits) + "-" + noise(24),
    "telegram": noise(10, "123456789") + ":AA" + noise(33),
    "sendgrid": "SG." + noise(22) + "." + noise(43),
    "npm": "npm_" + noise(36),
    "pypi": "pypi-" + "AgE" + noise(90),
    "pem": pem(),
}
"""In the formats that are certain findings."""
SHAPELESS = {"password": noise(12) + "7", "random": noise(44), "hex": noise(40, "0123456789abcdef")}
