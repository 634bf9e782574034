"""The built-in world: a gripper, everyday objects and ten kinds of task, on MuJoCo."""
