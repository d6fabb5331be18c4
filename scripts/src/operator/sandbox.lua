-- Builds all that a script can see. The time limit is checked between Lua instructions, so each library function
-- that could run for long without one is bounded here.
local host = ...
local MAX_RANGE, MAX_STEPS = 1000000, 2e8
local find, gsub, rep, sort, concat = string.find, string.gsub, string.rep, table.sort, table.concat
local refuse = host.refuse

local function read_only(library)
  return setmetatable({}, {
    __index = library,
    __newindex = function() refuse("a library cannot be changed") end,
    __metatable = false,
  })
end

-- The worst case of a match: the ways to share the text among the pattern's repeats.
local function bound(text, pattern, plain, anchors)
  text, pattern = tostring(text), tostring(pattern)
  local steps, repeats = #pattern + 1.0, 1
  if not plain then
    local bare, balanced = gsub(gsub(pattern, "%%[^b1-9]", "x"), "%%[b1-9]", "x")
    repeats = balanced + select(2, gsub(bare, "[*+-]", "")) + (anchors and find(pattern, "^%^") and 0 or 1)
    steps = steps * 2 ^ select(2, gsub(bare, "%?", ""))
  end
  for i = 1, repeats do steps = steps * (#text + i) / i end
  if steps > MAX_STEPS then refuse("this pattern could take too long on a text of this length") end
  if steps > 1e4 then host.check_time() end
end

local strings = {}
for name, original in pairs(string) do strings[name] = original end
strings.dump = nil
for _, name in ipairs { "find", "match", "gmatch", "gsub" } do
  local original = string[name]
  strings[name] = function(text, pattern, ...)
    bound(text, pattern, name == "find" and select(2, ...), name ~= "gmatch")
    return original(text, pattern, ...)
  end
end
function strings.rep(text, count, separator)
  if text == "" and (separator or "") == "" then return "" end
  return rep(text, count, separator)
end
getmetatable("").__index = strings
getmetatable("").__metatable = false

local function span(list, first, last)
  if type(list) ~= "table" or getmetatable(list) ~= nil then refuse("expected a table without a metatable") end
  if (last or #list) + 0.0 - (first or 1) >= MAX_RANGE then refuse("a range can have at most 1000000 items") end
end
local function less(a, b) return a < b end
local tables = { pack = table.pack }
function tables.insert(list, ...) span(list) return table.insert(list, ...) end
function tables.remove(list, ...) span(list) return table.remove(list, ...) end
function tables.unpack(list, first, last) span(list, first, last) return table.unpack(list, first, last) end
function tables.concat(list, glue, first, last) span(list, first, last) return concat(list, glue, first, last) end
function tables.sort(list, before)
  span(list)
  sort(list, function(a, b) return (before or less)(a, b) end)
end
function tables.move(list, first, last, to, target)
  span(list, first, last)
  span(target or list, first, last)
  return table.move(list, first, last, to, target)
end

-- Lua's own order of keys differs from run to run.
local RANK = { number = 1, string = 2, boolean = 3 }
local function key_before(a, b)
  if type(a) ~= type(b) then return RANK[type(a)] < RANK[type(b)] end
  if type(a) == "boolean" then return b and not a end
  return a < b
end
local function ordered(key)
  if not RANK[type(key)] then refuse("only numbers, strings and booleans have an order as keys") end
  return key
end
local function sorted_pairs(map)
  local keys, at = {}, 0
  for key in next, map do keys[#keys + 1] = ordered(key) end
  sort(keys, key_before)
  return function()
    repeat at = at + 1 until keys[at] == nil or rawget(map, keys[at]) ~= nil
    return keys[at], rawget(map, keys[at])
  end
end
local function sorted_next(map, after)
  local least
  for key in next, map do
    ordered(key)
    if (after == nil or key_before(after, key)) and (least == nil or key_before(key, least)) then least = key end
  end
  return least, rawget(map, least)
end

-- A caught error must not outlast the time limit.
local function in_time(ok, ...)
  if not ok then host.check_time() end
  return ok, ...
end
local function protected(...) return in_time(pcall(...)) end
local function handled(handler, ok, ...)
  if ok then return ok, ... end
  return false, select(2, protected(handler, ...))
end

local function no_random() refuse("there are no random numbers, so that a replay gives the same results") end
local maths = setmetatable({ random = no_random, randomseed = no_random }, { __index = math })

local globals = {
  assert = assert, error = error, ipairs = ipairs, select = select, tonumber = tonumber, tostring = tostring,
  type = type, getmetatable = getmetatable, pairs = sorted_pairs, next = sorted_next, pcall = protected,
  string = read_only(strings), table = read_only(tables), math = read_only(maths), utf8 = read_only(utf8),
  emit = host.emit, set_timer = host.set_timer, cancel_timer = host.cancel_timer, now = host.now,
}
function globals.xpcall(body, handler, ...) return handled(handler, protected(body, ...)) end
function globals.print(...)
  local words = table.pack(...)
  for i = 1, words.n do words[i] = tostring(words[i]) end
  host.print(concat(words, " "))
end
-- The metatable is copied, so that it cannot gain a refused field later.
function globals.setmetatable(object, meta)
  local copy = { __metatable = meta }
  for name, value in next, meta do copy[name] = value end
  for _, name in ipairs { "__gc", "__close", "__mode", "__len" } do
    if copy[name] ~= nil then refuse("`" .. name .. "` is not available") end
  end
  return setmetatable(object, copy)
end

local access = { __index = globals, __newindex = globals, __metatable = false }
return setmetatable({}, access), function(returned)
  function access.__newindex(_, name)
    refuse("the global `" .. tostring(name) .. "` cannot be set here: use `local`, or keep it in `state`")
  end
  local on_tuple = globals.on_tuple or returned
  if type(on_tuple) ~= "function" then refuse("it must define `function on_tuple(t, state)`") end
  return on_tuple, globals.on_timer
end
