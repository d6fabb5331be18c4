-- Starts a room's fan when the air is stuffy, and lets it run on for half an hour after the last stuffy reading.
local LIMIT, RUN_ON = 1000, 30 * 60

---@param t {room: string, co2: number?}
---@param state {running: boolean?}
function on_tuple(t, state)
  if not t.co2 or t.co2 <= LIMIT then return end
  set_timer("stop", RUN_ON)
  if not state.running then
    state.running = true
    emit { action = "start" }
  end
end

---@param state {running: boolean?}
function on_timer(_, state)
  state.running = nil
  emit { action = "stop" }
end
