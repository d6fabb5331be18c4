-- Values as text for a person: a list of records is a table, and a record has a line for each entry.
local escape = ...
local MAX_DEPTH, MAX_WIDTH = 4, 60

---@param record table
---@return any[] keys in the record's own order if it has one, then sorted
local function keys_of(record)
  local meta, keys, seen, rest = getmetatable(record), {}, {}, {}
  for index, key in ipairs(type(meta) == "table" and meta.order or {}) do keys[index], seen[key] = key, true end
  for key in pairs(record) do
    if not seen[key] then rest[#rest + 1] = key end
  end
  table.sort(rest, function(a, b) return tostring(a) < tostring(b) end)
  return table.move(rest, 1, #rest, #keys + 1, keys)
end

---@param value any
---@param depth integer
---@return string
local function inline(value, depth)
  if type(value) ~= "table" then return escape(tostring(value)) end
  if depth > MAX_DEPTH then return "{…}" end
  local parts = {}
  for index, item in ipairs(value) do parts[index] = inline(item, depth + 1) end
  local listed = #parts
  for _, key in ipairs(keys_of(value)) do
    if math.type(key) ~= "integer" or key < 1 or key > listed then
      parts[#parts + 1] = inline(key, depth + 1) .. " = " .. inline(value[key], depth + 1)
    end
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

---@param rows string[][]
---@return string
local function aligned(rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for at, cell in ipairs(row) do widths[at] = math.min(MAX_WIDTH, math.max(widths[at] or 0, utf8.len(cell))) end
  end
  for index, row in ipairs(rows) do
    for at = 1, #row - 1 do row[at] = row[at] .. (" "):rep(widths[at] - utf8.len(row[at])) end
    lines[index] = table.concat(row, "  ")
  end
  return table.concat(lines, "\n")
end

---@param value any
---@return boolean
local function is_records(value)
  if type(value) ~= "table" or #value == 0 then return false end
  for key, item in pairs(value) do
    if math.type(key) ~= "integer" or type(item) ~= "table" or #item > 0 then return false end
  end
  return true
end

---@param records table[]
---@return string
local function grid(records)
  local columns, seen, rows = {}, {}, { {} }
  for _, record in ipairs(records) do
    for _, key in ipairs(keys_of(record)) do
      if not seen[key] then columns[#columns + 1], seen[key] = key, true end
    end
  end
  for at, key in ipairs(columns) do rows[1][at] = inline(key, 1) end
  for _, record in ipairs(records) do
    local row = {}
    for at, key in ipairs(columns) do row[at] = record[key] == nil and "-" or inline(record[key], 1) end
    rows[#rows + 1] = row
  end
  return aligned(rows)
end

return function(value)
  if type(value) == "string" then return escape(value, true) end
  if is_records(value) then return grid(value) end
  if type(value) ~= "table" or #value > 0 or next(value) == nil then return inline(value, 1) end
  local rows, grids = {}, ""
  for _, key in ipairs(keys_of(value)) do
    if is_records(value[key]) then
      grids = grids .. "\n" .. inline(key, 1) .. ":\n" .. grid(value[key])
    else
      rows[#rows + 1] = { inline(key, 1), inline(value[key], 1) }
    end
  end
  return aligned(rows) .. grids
end
