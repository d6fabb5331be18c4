-- Edits net.mdsl with Neovim's own client, as a user would. It exits with 1 at the first surprise.
-- luacheck: globals vim

local PATIENCE = 60000

local function wait_for(what, condition)
  assert(vim.wait(PATIENCE, condition, 10), "gave up waiting for " .. what)
end

local function open()
  if vim.lsp.enable then
    dofile("set-up.lua")
    vim.cmd("edit net.mdsl")
  else
    -- The manual's set-up needs Neovim 0.11.
    vim.cmd("edit net.mdsl")
    vim.lsp.buf_attach_client(0, vim.lsp.start_client({ cmd = { "dsm", "lsp" } }))
  end
end

--- Asks the server about the cursor.
---@param method string
---@param more table?
local function ask(method, more)
  local params = vim.tbl_extend("force", vim.lsp.util.make_position_params(0, "utf-16"), more or {})
  local _, reply = next(assert(vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, PATIENCE)))
  return assert(reply.result, vim.inspect(reply))
end

local function edit()
  open()
  wait_for("the error", function() return #vim.diagnostic.get(0) == 1 end)
  local slip = vim.diagnostic.get(0)[1]
  local marked = vim.api.nvim_buf_get_lines(0, slip.lnum, slip.lnum + 1, true)[1]:sub(slip.col + 1, slip.end_col)
  assert(marked == "c02", marked)

  vim.api.nvim_buf_set_text(0, slip.lnum, slip.col + 1, slip.lnum, slip.end_col, { "" })
  vim.api.nvim_win_set_cursor(0, { slip.lnum + 1, slip.col + 1 })
  local field = vim.tbl_filter(function(item) return item.label == "co2" end, ask("completion"))[1]
  vim.lsp.util.apply_text_edits({ field.textEdit }, vim.api.nvim_get_current_buf(), "utf-16")
  wait_for("the error to go", function() return #vim.diagnostic.get(0) == 0 end)

  if vim.lsp.semantic_tokens then
    wait_for("the colours", function()
      local token = (vim.lsp.semantic_tokens.get_at_pos(0, slip.lnum, slip.col + 2) or {})[1]
      return token ~= nil and token.type == "property"
    end)
  end

  vim.fn.search("air)")
  assert(ask("hover").contents.value:find("float co2;", 1, true))
  vim.lsp.buf.definition()
  wait_for("the jump", function() return vim.fn.line(".") == 2 end)
  vim.lsp.buf.rename("rooms")
  wait_for("the new name", function() return vim.fn.getline(3):find("rooms") ~= nil end)

  local edits = ask("formatting", { options = { tabSize = 2, insertSpaces = true } })
  vim.lsp.util.apply_text_edits(edits, vim.api.nvim_get_current_buf(), "utf-16")
  vim.cmd("write")
end

local succeeded, cause = xpcall(edit, debug.traceback)
if not succeeded then
  io.stderr:write(cause, "\n")
end
vim.cmd(succeeded and "quitall!" or "cquit")
