# What both checks of a deployment ask of the program. They define `app PATH [CURL_ARGUMENT...]`, which sends a request.
# shellcheck shell=bash

# eventually COMMAND...: runs the command until it succeeds, for up to 30 seconds.
eventually() {
    for _ in $(seq 150); do
        "$@" 2>/dev/null && return
        sleep 0.2
    done
    "$@"
}

# gets STATUS PATH
gets() { [[ $(app "$2" --output /dev/null --write-out '%{http_code}') == "$1" ]]; }

is_sleeping() { [[ $(app "/a2a/tools/tasks/$task" | jq -r '.status.message.parts[0].text') == "sleeping until "* ]]; }

# Sets the variable `task` to a reminder that sleeps for an hour.
set_reminder() {
    eventually gets 200 /readyz
    task=$(app /a2a/tools/message:send --json '{"configuration": {"returnImmediately": true},
        "message": {"messageId": "1", "role": "ROLE_USER",
        "parts": [{"data": {"tool": "remind", "arguments": {"note": "Call Ann.", "seconds": 3600}}}]}}' | jq -r .task.id)
    eventually is_sleeping
}
