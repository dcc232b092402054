"""What the loop itself says to a model."""

EMPTY = "(empty)"
IMAGE_UNSEEN = "[The image {name} is not shown: this model cannot be sent it. Say so if it matters.]"
IMAGE_NO_ROOM = "[The image {name} is not shown: this conversation holds as many images as it can.]"

HOW_TO_ANSWER = "Give your answer by {ways}."
NO_ANSWER = "That was not an answer that the court can act on."
NOT_OFFERED = "Refused: {name} is not among your tools in this phase. You may use: {names}."
GARBLED = "The arguments were not a valid JSON object. Nothing was done. Make the call again."
BAD_ARGUMENTS = "Nothing was done. Mend these arguments and call again:\n{problems}"
NOT_ACCEPTED = "Your answer was not accepted. Mend this, then give the whole answer again:\n{problems}"
SEVERAL_ANSWERS = (
    "Only one answer can be given at a time, so none was taken. Give one that covers everything."
)
TOO_LONG = (
    "Your reply reached the output limit and was cut off, so nothing in it was acted on. "
    "Give a shorter one; write a large file in several smaller calls."
)
DISCARDED = "Your last reply did not match the tool's schema and was discarded. Try again."
LAST_CALL = (
    "Your allowance for this task is nearly used up, and no more tools will run. "
    "Answer now with what you have, and say what you could not finish or verify."
)

CUT_OFF = (
    "This call was cut off by an interruption, and has not been run again. It may have run in part or in "
    "full, and its changes to files may be lost. Check the state of things before you repeat it."
)
RECEIVED = "Received."
REPLY_FOLLOWS = "Passed on. The reply follows."
NOT_RUN = "Not run: the task changed first."

SUMMARISE = (
    "This conversation is nearly full and will start afresh. You will get your briefing again, with the "
    "summary that you write now and nothing else. In plain text, calling no tool, set down: the phase you "
    "are in, the decisions made, what is left to do, any blockers, and the state of each subtask and file "
    "that you have worked on."
)
EARLIER = "You had begun in an earlier conversation, which could not be continued. This is where you were:"
