-- Code that catches errors must not swallow an interrupt.
-- luacheck: globals pcall xpcall coroutine
local check = ...
local plain_pcall, plain_xpcall = pcall, xpcall

local function checked(...)
  check()
  return ...
end

local function interruptible(catch)
  return function(...) return checked(catch(...)) end
end

pcall, coroutine.resume = interruptible(pcall), interruptible(coroutine.resume)

-- The handler of an interrupt would run inside the hook, where nothing could stop it.
function xpcall(body, handler, ...)
  local function handle(problem)
    if plain_pcall(check) then return handler(problem) end
    return problem
  end
  return checked(plain_xpcall(body, handle, ...))
end
