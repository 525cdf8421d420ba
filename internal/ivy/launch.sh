# shellcheck shell=bash
# Usage: DIR IVY_SETTINGS CHECK_JARS_SOURCE CHECK_LOGIN_SOURCE COMMAND...
# Runs the command that fills DIR. If that fails, looks for the causes that Ivy hides.
# Otherwise checks the jars, which Ivy takes as they come.
set -euo pipefail
shopt -s lastpipe
dir=$1 settings=$2 check_jars=$3 check_login=$4
shift 4

fail() {
  [[ ! -f /dev/termination-log ]] || printf '%s\n' "${1:0:480}" >/dev/termination-log || true
  printf '%s\n' "$1"
  exit 1
}

# run_java SOURCE CLASS ARG...: an image need not have unzip, curl or a JDK, but every Spark has this compiler.
run_java() {
  "${SPARK_HOME:-/opt/spark}/bin/spark-class" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
    org.codehaus.janino.SimpleCompiler /dev/stdin "${@:2}" <<<"$1"
}

# Passes the command's output on. It notes the URLs at which Ivy found nothing, and the command's verdict.
tried=() verdict=
read_output() {
  local line
  while IFS= read -r line || [[ -n $line ]]; do
    printf '%s\n' "$line"
    if [[ $line =~ ^[[:space:]]+(https?://)(\*\*\*@)?([^[:space:]]+)$ ]]; then
      tried+=("${BASH_REMATCH[1]}${BASH_REMATCH[3]//[][]/}")
    elif [[ $line == "cannot resolve "* ]]; then
      verdict=$line
    fi
  done
}

if ! "$@" | read_output; then
  # Spark dies of this before it looks for a package.
  if command -v id >/dev/null && ! id -un >/dev/null 2>&1; then
    fail "user $UID has no name in the image, and Hadoop's login needs one; set runAsUser to a user of its /etc/passwd"
  fi
  ((${#tried[@]})) || exit 1
  # Only that one line is shown, since an error in the settings could quote a password.
  login=$(run_java "$check_login" CheckLogin "$settings" "${tried[@]:0:20}" 2>/dev/null | sed -n 's/^login //p') || true
  [[ -z $login ]] || fail "${verdict% }: $login"
  exit 1
fi

damaged=$(run_java "$check_jars" CheckJars "$dir" | sed -n 's/^damaged //p') || fail "cannot check the jars; see the pod's log"
[[ -z $damaged ]] || fail "the repository sent a damaged jar, which the next attempt fetches again: $damaged"
