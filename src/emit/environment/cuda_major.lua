local function refuse_other_cuda_major()
  if mode() ~= "load" then return end
  local majors = {os.getenv("@VARIABLE@") or "@MAJOR@"}
  for _, module in ipairs(loaded_modules()) do
    majors[#majors + 1] = module.fullName:lower():match("^cuda/(%d+)%.")
  end
  for _, major in ipairs(majors) do
    if major ~= "@MAJOR@" then
      LmodError(myModuleFullName() .. " is for CUDA @MAJOR@, and conflicts with a loaded module for CUDA " .. major .. ".")
    end
  end
end
refuse_other_cuda_major()
prepend_path("@VARIABLE@", "@MAJOR@")
