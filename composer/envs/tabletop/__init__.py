"""The built-in environment: a gripper, everyday objects and ten kinds of task, on MuJoCo."""

MOST_DISTRACTORS = 5
STEP_SECONDS = 0.05
