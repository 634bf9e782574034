"""The selector, the skill router and the action heads. They take and return only tensors."""
