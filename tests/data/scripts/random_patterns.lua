-- Tries ARGV[1] random patterns on random subjects, and returns a line of results for each.
local state = 1
local function random(n)
  state = state * 16807 % 2147483647
  return state % n + 1
end

local function sequence(choices, most)
  local parts = {}
  for _ = 2, random(most + 1) do
    table.insert(parts, random(#parts + 1), choices[random(#choices)])
  end
  if random(4) == 1 then table.remove(parts, random(3)) end
  return table.concat(parts)
end

local function show(succeeded, ...)
  local values = {...}
  for i = 1, select('#', ...) do values[i] = tostring(values[i]) end
  return succeeded and table.concat(values, ',') or 'error'
end

local function all_matches(subject, pattern)
  local found = {}
  for first, second in subject:gmatch(pattern) do found[#found + 1] = first .. ':' .. (second or '') end
  table.sort(found)
  return unpack(found)
end

local letters = {'a', 'a', 'b', 'B', '1', ' ', '(', ')', ']', '-', '^', '%', '.'}
local items = {'a', 'a', 'b', '.', '.', '%a', '%A', '%d', '%s', '%w', '%p', '%u', '%.', '%%', '[ab]', '[^a]',
  '[a-c]', '[]a]', '[%d-]', '[^%s%]]', '*', '*', '+', '-', '?', '(.)', '(a*)', '(%w+)', '()', '(', ')', '%1',
  '%b()', '%f[%w]', '%f[^%w]', '^', '$', '[', '%'}
local replacements = {'<%0>', '%1%1', '%2', '%%', 10 / 2, {a = 'A', b = false, B = 4 / 2}, string.upper}

local lines = {}
for i = 1, tonumber(ARGV[1]) do
  local subject, pattern = sequence(letters, 10), sequence(items, 4)
  lines[i] = table.concat({
    subject, pattern, i / 4 .. '',
    show(pcall(string.find, subject, pattern, random(15) - 8)),
    show(pcall(string.find, subject, pattern, 1, true)),
    show(pcall(string.match, subject, pattern)),
    show(pcall(all_matches, subject, pattern)),
    show(pcall(string.gsub, subject, pattern, replacements[random(#replacements)], random(6) - 1)),
  }, ' | ')
end
return lines
