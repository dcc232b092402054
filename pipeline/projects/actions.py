"""Commands that the owner wrote in a project's settings, such as `deploy`."""

from dataclasses import dataclass

from pipeline.projects.mirror import Mirror

OUTPUT_CHARS = 2500


@dataclass(frozen=True)
class Action:
    mirror: Mirror
    name: str
    commit: str

    @property
    def command(self) -> str:
        return f"# commit {self.commit}\n{self.mirror.project.actions[self.name]}"

    def run(self) -> str:
        """Run it on a checkout of the commit. Returns what to tell the emperor, or raises `ProjectError`."""
        host = self.mirror.host
        limit_s = host.settings.limits.command_s
        with self.mirror.checked_out(self.commit) as folder:
            done = host.run(["sh", "-c", f"exec 2>&1\n{self.command}"], folder, limit_s=limit_s)
        output = host.shown(done.stdout + done.stderr, OUTPUT_CHARS)
        if done.code is None:
            raise host.error(
                "repo.action_cut_off", name=self.name, limit=host.words.duration(limit_s), output=output
            )
        if done.code != 0:
            raise host.error("repo.action_failed", name=self.name, code=done.code, output=output)
        return host.words.line(
            "repo.action_done", name=self.name, commit=self.commit[:7], output=output
        ).strip()
