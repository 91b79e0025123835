# shellcheck shell=bash
# Bash completion for tamis. The program lists the words from its own tables of commands, flags and
# settings. Where it lists none, bash completes file names.
_tamis() {
    local program=${1/#\~\//$HOME/} word=$2 flag=$3 command=${COMP_WORDS[1]} words=
    # Bash splits --flag=value into three words.
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}

    if ((COMP_CWORD == 1)); then
        words="$("$program" --completions) help --help --version"
    elif [[ $command = help ]]; then
        words=$("$program" --completions)
    elif [[ $word = -* ]]; then
        words="$("$program" "$command" --completions) --help"
    elif [[ $flag = --?* ]]; then
        words=$("$program" "$command" --completions "$flag")
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o bashdefault -o default -F _tamis tamis
