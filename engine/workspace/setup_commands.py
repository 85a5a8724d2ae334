"""Runs one of the commands that prepare a checkout: `install`, `update` or `setup`."""

from engine.text import duration, tail
from engine.workspace.policies import SandboxPolicies
from engine.workspace.start_fault import StartFault
from missions import Command
from sandbox import Box, Completed

SETUP_TIMEOUT = 1800


async def run_setup_command(policies: SandboxPolicies, box: Box, command: Command) -> Completed:
    return await box.run(
        ["sh", "-c", command.script],
        cwd=policies.mission.workdir,
        env=command.env,
        timeout=SETUP_TIMEOUT,
        cutter=policies.cutter,
        merge_stderr=True,
    )


async def try_setup_command(
    policies: SandboxPolicies, box: Box, command: Command, keys: tuple[str, ...]
) -> StartFault | None:
    """Run the command that the mission has at `keys`, and return why it failed, if it did."""
    done = await run_setup_command(policies, box, command)
    if not (done.exit_code or done.timed_out):
        return None
    late = f"took over {duration(SETUP_TIMEOUT)}"
    how = late if done.timed_out else f"exited with {done.exit_code}"
    output = policies.cutter.mask(done.stdout.decode(errors="replace"))
    return StartFault(f"{'.'.join(keys)} (`{command.text}`) {how}", tail(output, 4000), keys)
