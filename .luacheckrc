std = "lua54"
files["examples/lua"] = {
  globals = { "on_tuple", "on_timer" },
  read_globals = { "emit", "set_timer", "cancel_timer", "now" },
}
files["packaging/check-arm"] = files["examples/lua"]
