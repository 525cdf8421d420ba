# shellcheck shell=bash
# Usage: DIR PACKAGES EXCLUDES [SPARK_SUBMIT_OPTION...]
# Leaves in DIR an Ivy cache, the jars, and settings that read the cache.
set -euo pipefail
umask 022
dir=$1 packages=$2 excludes=$3
shift 3
work=${dir%/*}/work
log=$work/log

# resolve IVY_HOME OPTION...: Spark resolves before it runs a class, and this one starts no context.
resolve() {
  "${SPARK_HOME:-/opt/spark}/bin/spark-submit" --master local --deploy-mode client --driver-memory 512m \
    --driver-java-options "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=$work" \
    --packages "$packages" ${excludes:+--exclude-packages "$excludes"} --conf "spark.jars.ivy=$1" "${@:2}" \
    --class org.apache.ivy.Main spark-internal -version 2>&1 |
    sed -E 's#://[^/[:space:]]*@#://***@#g' | tee "$log"
}

# Ivy copies whatever it reads, so the copy goes at once.
resolves_offline() {
  local status=0
  resolve "$work/trial" --conf "spark.jars.ivySettings=$1/offline.xml" --conf spark.jars.repositories= || status=$?
  rm -rf "$work/trial"
  return $status
}

# first BYTES: the start of the first line.
first() {
  local line
  line=$(sed -n 1p)
  [[ -z $line ]] || printf '%s\n' "${line:0:$1}"
}

# fail WHAT: a status has room for 500 bytes, and Ivy's last words are a stack trace.
fail() {
  local missing summary
  missing=$(sed -nE 's/^[[:space:]]*:: ([^# ]+)#([^; ]+);([^:! ]+)[:!].*/\1:\2:\3/p' "$log" | sort -u | tr '\n' ' ' | first 160)
  summary=$(
    echo "$1 ${missing:-${packages:0:160}}"
    { sed -nE 's/^Exception in thread "main" (java.lang.RuntimeException: )?//p' "$log"; tail -n 1 "$log"; } | first 150
    sed -nE 's/^[[:space:]]*((Server access error|Caused by).*)/\1/p' "$log" | first 150
  )
  [[ ! -f /dev/termination-log ]] || printf '%s\n' "$summary" >/dev/termination-log || true
  printf '%s\n' "$summary"
  exit 1
}

# settings [RESOLVER]: the cache as a repository, which Ivy only reads.
settings() {
  cat <<XML
<ivysettings>
  <properties environment="env"/>
  <property name="ivy.maven.lookup.sources" value="false"/>
  <property name="ivy.maven.lookup.javadoc" value="false"/>
  <property name="remote" value="mirror" ifset="env.DEFAULT_ARTIFACT_REPOSITORY"/>
  <property name="remote" value="central" unlessset="env.DEFAULT_ARTIFACT_REPOSITORY"/>
  <settings defaultResolver="paddock"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true"/>
    <ibiblio name="mirror" m2compatible="true" root="\${env.DEFAULT_ARTIFACT_REPOSITORY}"/>
    <chain name="paddock" returnFirst="true">
      <filesystem name="node" checkconsistency="false">
        <ivy pattern="\${ivy.settings.dir}/cache/[organisation]/[module]/ivy-[revision].xml"/>
        <artifact pattern="\${ivy.settings.dir}/cache/[organisation]/[module]/[type]s/[artifact]-[revision](-[classifier]).[ext]"/>
      </filesystem>
      ${1:-}
    </chain>
  </resolvers>
</ivysettings>
XML
}

rm -rf "$work"
mkdir -p "$work/new"
trap 'rm -rf "$work"' EXIT

# After a reboot the cache is usually there, and the repository need not be.
if [[ -d $dir ]] && resolves_offline "$dir"; then exit 0; fi

resolve "$work/new" "$@" || fail "cannot resolve"
settings >"$work/new/offline.xml"
# shellcheck disable=SC2016
settings '<resolver ref="${remote}"/>' >"$work/new/fallback.xml"
resolves_offline "$work/new" || fail "the cache alone cannot resolve"

# Ivy accepts a truncated jar, so nothing is published before it is on disk.
sync -f "$work/new" 2>/dev/null || sync
[[ ! -d $dir ]] || mv "$dir" "$work/old"
mv "$work/new" "$dir"
