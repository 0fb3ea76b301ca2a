-- The scripts run on the server's Lua 5.1. Our loader resolves `require` before they are sent.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "cjson" }
not_globals = { "debug", "dofile", "io", "loadfile", "module", "os", "package", "print" }
max_line_length = 100
