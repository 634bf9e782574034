"""A running policy: object tracking, chunk execution, planning and fast paths."""

from composer.system.installation import require_own_packages

require_own_packages()
