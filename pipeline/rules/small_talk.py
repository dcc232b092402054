"""Whether something that taizi merely answered could have been meant as an order (rule B1)."""

import re

QUESTION_CHARS = 120
PLEASANTRY = re.compile(
    r"\b(hi|hello|hey|there|good|morning|afternoon|evening|night|bye|goodbye|see you|thanks?|you|thx|cheers"
    r"|so much|very much|a lot|ok|okay|yes|no|great|nice|cool|perfect|well done"
    r"|got it|job|work|lol|haha|taizi)\b"
    r"|[你您]们?好|早上好|[上中下]午好|晚上好|[早午晚]安|早|在吗|嗨|哈喽|再见|拜拜|[多感]?谢+[你您]?|辛苦|好的?|行|嗯|哦"
    r"|收到|知道|明白|不错|很好|真棒|太好|哈|太子|[了啊呀啦吧]",
    re.IGNORECASE,
)
QUESTION = re.compile(
    r"[?？吗呢]\W*$|^\W*(who|what|when|where|why|how|which|is|are|does|did|can|do you)\b"
    r"|什么|怎么|多少|[哪谁]|如何|能不能|能否",
    re.IGNORECASE,
)
REQUEST = re.compile(
    r"\b((can|could|would|will) (you|we)|please|i (need|want)|how (do i|to|about)|write|make|build"
    r"|create|fix|add|change|update|remove|convert|draft|translate|compare|research|summari[sz]e"
    r"|calculate|find|check)\b"
    r"|帮|请(?!问)|麻烦|能不能|能否|可以|给我|[写做改修画算查]|生成|整理|翻译|转换|调研|对比|分析|总结",
    re.IGNORECASE,
)
# These ask what the bot is able to do, in the words of a polite request.
ABILITY = re.compile(
    r"\b(can|could) you (hear|see|listen|speak|talk|understand|remember)\b(?! (if|whether|to)\b)"
    r"|\bwhat (else )?can you\b|(能不能|能否|可以|能|会)(听|说|看[到见懂]|理解|记[得住]|[做干]些?(什么|啥))",
    re.IGNORECASE,
)


def asks_for_work(text: str) -> bool:
    return bool(REQUEST.search(ABILITY.sub("", text)))


def may_be_an_order(text: str) -> bool:
    """False only for a pleasantry, or a short question that asks for no work. In doubt, it may be."""
    if not re.search(r"\w", PLEASANTRY.sub("", text)):
        return False
    return len(text) > QUESTION_CHARS or asks_for_work(text) or not QUESTION.search(text)
