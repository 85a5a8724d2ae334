"""What the runners share that are Node programs: a probe inside the process writes their report.

The shim for `node` has it load `probes/javascript/engine-preload.cjs`, which starts those probes.
"""

from engine.runners.runner import PROBES, Instrumentation, Shim, TestRunner

# An option would not reach the Node that Yarn, nyc or Mocha starts by its path. A variable does.
_SHIM = r"""
preload=$probes/node_modules/engine/engine-preload.cjs
case $preload in *" "*) preload=\"$preload\" ;; esac
preload=--require=$preload
case " $* ${NODE_OPTIONS-} " in
    *" --permission "* | *" --experimental-permission "*)
        # It would be refused the file.
        case ${NODE_OPTIONS-} in
            *"$preload"*) NODE_OPTIONS=${NODE_OPTIONS%%"$preload"*}${NODE_OPTIONS#*"$preload"} ;;
        esac ;;
    *"$preload"*) ;;
    *) export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }$preload" ;;
esac
"""
_FILES = Instrumentation(
    # Node's own coverage counts every file that it loads, but for those in `node_modules`.
    files={f"node_modules/engine/{file.name}": file for file in (PROBES / "javascript").iterdir()}
)

# A version manager's `npm` starts its own Node, past the shim of that name.
_PROGRAMS = ("node", "npm", "npx", "pnpm", "yarn")

RUNNER = TestRunner(
    name="javascript", shim=Shim(programs=_PROGRAMS, script=_SHIM), instrument=lambda check: _FILES
)
