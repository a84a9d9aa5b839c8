# Gives a page of docs/ the outline of a manual page. Set `page` and `summary`.

/^```/ { fenced = !fenced }

fenced { print; next }

/^# / { printf "# NAME\n\n%s - %s\n\n# DESCRIPTION\n", page, summary; next }

# A section's title in the configuration is not a heading to put in capitals.
/^## / {
    cut = index($0 "[", "[")
    print toupper(substr($0, 2, cut - 2)) substr($0, cut)
    next
}

{
    sub(/^###/, "##")
    # A link to another page leads nowhere in a terminal, so only its text is kept.
    while (match($0, /\[[^]]*\]\([^):]*\)/)) {
        text = substr($0, RSTART + 1, RLENGTH - 1)
        $0 = substr($0, 1, RSTART - 1) substr(text, 1, index(text, "](") - 1) substr($0, RSTART + RLENGTH)
    }
    print
}
