-- Fits Lua's library to a console that lives inside a running network, and adds help and completion.
-- luacheck: globals print help os io
local write, show, kinds = ...
local dsm = require "dsm"
local METHODS = { "declare", "inspect", "output", "set", "stats", "tap", "unset" }
local HELP = [[
dsm.list()                        the operators and their inputs
dsm.get(name)                     an operator's handle
dsm.operator(kind, name, {...})   make one
dsm.link(from, to)                also dsm.unlink, and dsm.queue(from, to, batches)
dsm.insert(op, from, to)          put it between two linked operators
dsm.remove(op)                    take it out, and link its neighbours
dsm.apply(function)               several edits as one
dsm.load(text)                    add mDSL, which can use the running streams; also dsm.loadfile(path)
dsm.start()                       start the sources that wait for a sink
SELECT ..., dsm.query(text)       run a SCEP query, until Ctrl-C
op:set{...}, op:unset(name)       change parameters
op:stats(), op:inspect()          its counters; its state
op:tap(n, seconds)                its next n tuples
help operators, help filter       the kinds of operator; the parameters of one
Tab completes, Ctrl-C interrupts and Ctrl-D leaves.
]]

function print(...)
  local values = table.pack(...)
  for index = 1, values.n do values[index] = show(values[index]) end
  write(table.concat(values, "\t") .. "\n")
end

---@param name string?
function help(name)
  if name == nil then return write(HELP) end
  if name == "operators" then
    local summaries = {}
    for known, kind in pairs(kinds) do summaries[known] = kind.summary end
    return print(summaries)
  end
  local kind = kinds[name] or error("there is no kind of operator named " .. show(name) .. "; see `help operators`", 0)
  print(kind.summary)
  if next(kind.parameters) then print(kind.parameters) end
end

-- The process and its standard streams belong to the network.
function os.exit() error("os.exit would end the network; leave with Ctrl-D", 0) end
function io.write(...) write(table.concat { ... }) end
io.stdin, io.stdout, io.read, io.input, io.output = nil, nil, nil, nil, nil
local lines = io.lines
function io.lines(path, ...) return lines(assert(path, "io.lines needs a file's name"), ...) end

local function keys(of)
  local list = {}
  for key in pairs(type(of) == "table" and of or {}) do list[#list + 1] = type(key) == "string" and key or nil end
  return list
end

---@param before string the line up to the word
---@return string[]
local function candidates(before)
  if before:find "operator%s*%(%s*[\"']$" or before:find "help[%s(]*[\"' ]$" then return keys(kinds) end
  local names, kind_of = {}, {}
  for index, row in ipairs(dsm.list()) do names[index], kind_of[row.name] = row.name, row.kind end
  if before:find "[\"']$" then return names end
  if before:find ":$" then return METHODS end
  if before:find "%.$" then return keys(_G[before:match "([%w_]*)%.$"]) end
  if before:find "[{,]%s*$" and before:find "{[^}]*$" then
    local handle = _G[before:match "([%w_]+):set%s*%(?{[^}]*$"]
    local kind = before:match "operator%s*%(%s*[\"']([%w_-]+)" or kind_of[before:match "[\"']([^\"']+)[\"']%)?:set"]
    return keys((kinds[kind or type(handle) == "userdata" and handle.kind] or {}).parameters)
  end
  return keys(_G)
end

---@param line string
---@return integer start, string[] words
local function complete(line)
  local start = #line - #(line:reverse():match "^[%w_]*")
  local quoted = line:match "[(,%s][\"']([%w_.-]*)$"
  if quoted then start = #line - #quoted end
  local word, found = line:sub(start + 1), {}
  for _, candidate in ipairs(candidates(line:sub(1, start))) do
    if candidate:sub(1, #word) == word then found[#found + 1] = candidate end
  end
  table.sort(found)
  return start, found
end

local function show_values(...)
  if ... == help then return help() end
  if select("#", ...) > 0 then print(...) end
end

return show_values, complete
