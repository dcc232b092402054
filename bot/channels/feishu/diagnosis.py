"""What the app's own record says about the console steps that are most often missed."""

from bot.channels.feishu.api import FeishuApi
from bot.channels.feishu.parsing import PRESS_EVENT
from bot.channels.protocol import BadCredentials, Refused

# Each scope that the bot needs, with the wider or older ones that also do.
SCOPES = {
    "im:message:send_as_bot": {"im:message"},
    "im:message.p2p_msg:readonly": {"im:message.p2p_msg"},
    "im:message:readonly": {"im:message", "im:message.history:readonly"},
    "im:resource": {"im:resource:upload"},
}
SUBSCRIBE = (
    f"subscribe to {PRESS_EVENT} over the long connection (Events & Callbacks, second tab), "
    "and publish a new version"
)


async def diagnose(api: FeishuApi) -> str:
    """Raises for a fault that is certain. Returns what could not be checked, or nothing."""
    try:
        answer = await api.call("GET", f"application/v6/applications/{api.app_id}", lang="en_us")
    except Refused:
        answer = {}
    app = answer.get("data", {}).get("app", {})
    faults = []
    granted = {entry["scope"] for entry in app.get("scopes") or ()}
    missing = [scope for scope, wider in SCOPES.items() if not granted & {scope, *wider}]
    if granted and missing:
        faults.append(
            f"The app of feishu.app_id lacks {', '.join(missing)}: add that, and publish a new version."
        )
    callbacks = app.get("callback_info")
    if callbacks is not None and (
        PRESS_EVENT not in (callbacks.get("subscribed_callbacks") or ())
        or callbacks.get("callback_type") == "webhook"
    ):
        faults.append(f"Buttons will fail with error 200340: {SUBSCRIBE}. Typing /decide works meanwhile.")
    if faults:
        raise BadCredentials(" ".join(faults))
    return "" if callbacks else f"Buttons could not be checked. If one shows error 200340, {SUBSCRIBE}."
