"""An archive's folder in the simulated world."""

from greenlet import getcurrent


class Disk:
    """Stands in for the folder behind an `Archive`. A call may fail before or after its effect."""

    location = "/simulated"

    def __init__(self, world):
        self._world, self.files = world, {}

    def write(self, key, data):
        self._change(lambda: self.files.__setitem__(key, data))

    def read(self, key):
        self._turn()
        if key not in self.files:
            raise FileNotFoundError(key)
        return self.files[key]

    def keys(self, prefix):
        self._turn()
        return [key for key in self.files if key.startswith(prefix)]

    def move(self, key, new_key):
        self._change(lambda: self.files.__setitem__(new_key, self.files.pop(key)))

    def delete_all(self, prefix):
        self._change(
            lambda: [self.files.pop(key) for key in [*self.files] if key.startswith(prefix)]
        )

    def _change(self, effect):
        self._turn()
        effect()
        self._turn()

    def _turn(self):
        world = self._world
        world.give_way()
        if getcurrent() is not world.scheduler and world.rng.random() < world.mishap:
            world.faults["failures of the archive"] += 1
            raise OSError("the simulated archive failed")
