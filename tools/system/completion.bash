# Completion for the platterfs programs. It reads their --help, so it needs no list of its own.

_platterfs_flags() {
	"$@" --help 2>/dev/null | sed -nE 's/^ {2,6}(-[[:alnum:]-]+)(, (-[[:alnum:]-]+))?.*/\1 \3/p'
}

# The first words of the indented rows that start with a lower-case name: commands, or KEY=VALUE settings.
_platterfs_names() {
	"$@" --help 2>/dev/null | sed -nE 's/^  ([a-z][a-z_-]*=?).*/\1/p'
}

_platterfs() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=("$1") words='' before=''
	case ${1##*/} in
	platterfs | platterfs-bench) ((COMP_CWORD == 1)) || command+=("${COMP_WORDS[1]}") ;;
	esac

	if [[ $current == -* ]]; then
		words=$(_platterfs_flags "${command[@]}")
	else
		case "${command[*]##*/}:$COMP_CWORD" in
		platterfs:1 | platterfs-bench:1 | "platterfs device:2") words=$(_platterfs_names "${command[@]}") ;;
		"platterfs tune:2" | "platterfs layout:2") ;;
		"platterfs tune:"* | "platterfs layout:"*) words=$(_platterfs_names "${command[@]}") ;;
		mount.platterfs:*) [[ $previous != -o ]] || words=$(_platterfs_names "$1") ;;
		esac
		before=${current%"${current##*,}"}
	fi
	mapfile -t COMPREPLY < <(compgen -P "$before" -W "$words" -- "${current#"$before"}")
	[[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _platterfs platterfs platterfs-bench mkfs.platterfs mount.platterfs fsck.platterfs
