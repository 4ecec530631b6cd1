"""The first process of the agent's container: a script for BusyBox's shell, since the image may have no programs.

It obeys the gate through two FIFOs, whose names are removed before anything of the agent runs. When the gate ends, its
orders end, and it kills every process. It needs no new process for that, nor to kill a command, so both work at the
PID limit. As PID 1 it takes no signal from the agent, and the shield keeps its priority and limits as they are. It
collects the agent's orphans after each order.

A spawned script has its stdio on FIFOs, a fourth as descriptor 5, and the container's log as 7 and 8.
An order is a number and a line of shell. The reply is any lines `NUMBER> TEXT`, and then `NUMBER= STATUS`.
"""

from stockade_egress.pod import layout

# Each @ becomes a prefix, so that no name is one of the image's variables.
_SCRIPT = r"""
# `kill -1` must reach this container alone.
[ $$ = 1 ] || { echo "The agent's container has no PID namespace of its own." >&2; exit 125; }
# The kubelet starts a sidecar again when it ends. The agent has had its one life then.
if [ ! -p ORDERS ]; then trap 'exit 0' TERM; while :; do sleep 3600 & wait; done; fi
exec 7>&1 8>&2 <ORDERS >REPLIES 2>/dev/null
# There is no trap that the agent could spring without end.
trap '' INT

@say() { printf '%s> %s\n' $@number "$1"; }

@show() {
  for @file; do
    @say "#$@file"
    while IFS= read -r -u 9 @text; do @say " $@text"; done 9<"$@file"
  done
  return 0
}

# NAME SCRIPT FED. With `&` the command could never get SIGINT, so this forks by a process substitution.
@spawn() { : 9< <(@enter "POD_DIR/$1" "$2" "$3"); }
@enter() {
  trap - INT
  exec <"$1.0" >"$1.1" 2>"$1.2" 5>"$1.3"
  # A program that opens /dev/stdin would hang on a FIFO whose input has ended, but not on a pipe.
  [ -z "$3" ] || exec < <(exec cat 2>/dev/null 5>&- 7>&- 8>&-)
  . "POD_DIR/$2"
}

@marked() {
  while read -r -u 9 @text; do
    case $@text in *" $2 "*) return 0 ;; "Max resident"*) break ;; esac
  done 9<"/proc/$1/limits"
  return 1
}

# MARK SPARED. Stops the processes with the mark and their descendants, and lists them.
@gather() {
  @mark=$1 @spared=$2 @found=' ' @others=
  for @folder in /proc/[0-9]*; do
    @pid=${@folder#/proc/} @stat=
    read -r -d '' -u 9 @stat 9<"$@folder/stat"
    case $@pid in 1 | "$@spared") continue ;; esac
    [ "$@stat" ] || continue
    set -- ${@stat##*) }
    [ "$1${18}" != Z1 ] || continue
    if @marked $@pid $@mark; then kill -STOP $@pid; @found="$@found$@pid "; else @others="$@others $@pid:$2"; fi
  done
  while @before=$@found; do
    for @pair in $@others; do
      case $@found in
        *" ${@pair%:*} "*) ;;
        *" ${@pair#*:} "*) kill -STOP ${@pair%:*}; @found="$@found${@pair%:*} " ;;
      esac
    done
    [ "$@before" != "$@found" ] || break
  done
}

# MARK INTERPRETER. An interpreter that bears the mark is only interrupted.
@kill_tree() {
  @marked "$2" "$1" && @interpreter=$2 || @interpreter=0
  [ $@interpreter = 0 ] || kill -STOP $@interpreter
  # Among many busy processes this one would hardly get a turn.
  @target=$1; set -- /proc/[0-9]*; @crowd=$#
  [ $@crowd -lt 48 ] || kill -STOP -1
  @last=
  for @round in 1 2 3 4 5 6 7 8; do
    @gather $@target $@interpreter
    [ "$@found" != "$@last" ] || break
    @last=$@found
  done
  [ "$@found" = ' ' ] || kill -KILL $@found
  [ $@interpreter = 0 ] || { kill -USR2 $@interpreter; kill -CONT $@interpreter; }
  [ $@crowd -lt 48 ] || kill -CONT -1
  # If it can open no file, it has found nothing.
  [ $@round != 8 ] && read -r -u 9 @text 9</proc/1/stat
}

[ -O /proc/1/environ ] && echo '0= 1' || echo '0= 0'
while read -r @number @order; do
  command eval "$@order"
  echo "$@number= $?"
done
kill -KILL -1
exit 137
"""

PREFIX = "_stockade_"
SCRIPT = (
    _SCRIPT.replace("@", PREFIX)
    .replace("ORDERS", layout.ORDERS)
    .replace("REPLIES", layout.REPLIES)
    .replace("POD_DIR", layout.POD_DIR)
)
