"""What a kernel requires of its launch grid."""

from dataclasses import dataclass

from vyre_spec import BuildError
from vyre_spec.arguments import Grid


@dataclass
class LaunchGeometry:
    """The declared `workgroup_size`, and the uses of the grid that translation has found."""

    workgroup_size: Grid | None
    axis_count: int = 1
    """One more than the highest axis on which the kernel reads an id."""
    uses_workgroup_sync: bool = False
    """Whether the kernel has a barrier or a collective, and so runs whole workgroups."""

    def require_workgroup_size(self, function_name: str) -> Grid:
        """Return the declared workgroup size, without which `function_name` is an error."""
        if self.workgroup_size is None:
            fix = "declare it, as in @vyre.kernel(workgroup_size=256)"
            raise BuildError(f"{function_name} needs a workgroup size", fix)
        return self.workgroup_size

    def require_workgroup_sync(self, function_name: str) -> Grid:
        """Record that `function_name` synchronizes the workgroup, and return the workgroup size."""
        size = self.require_workgroup_size(function_name)
        self.uses_workgroup_sync = True
        return size
