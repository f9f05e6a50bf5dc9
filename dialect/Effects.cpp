// Tells MLIR's analyses which memories an op reads and writes. src/effects.rs decides.
#include "Sass.h"

namespace sass {

struct GlobalMemory : SideEffects::Resource::Base<GlobalMemory> {
  StringRef getName() final { return "global"; }
};
struct SharedMemory : SideEffects::Resource::Base<SharedMemory> {
  StringRef getName() final { return "shared"; }
};
struct LocalMemory : SideEffects::Resource::Base<LocalMemory> {
  StringRef getName() final { return "local"; }
};
struct TensorMemory : SideEffects::Resource::Base<TensorMemory> {
  StringRef getName() final { return "tensor"; }
};

static void addEffects(Operation *op, ArrayAttr mods,
                       SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  SmallVector<MlirStringRef> names;
  if (mods)
    for (StringRef mod : mods.getAsValueRange<StringAttr>())
      names.push_back(wrap(mod));
  Effects bits = sassEffects(wrap(op->getName().stripDialect()), names.data(), names.size(),
                             op->getNumResults());
  // In the order of the bits.
  SideEffects::Resource *resources[] = {GlobalMemory::get(), SharedMemory::get(),
                                        LocalMemory::get(), TensorMemory::get(),
                                        SideEffects::DefaultResource::get()};
  for (auto [bit, resource] : llvm::enumerate(resources)) {
    if (bits.reads >> bit & 1)
      effects.emplace_back(MemoryEffects::Read::get(), resource);
    if (bits.writes >> bit & 1)
      effects.emplace_back(MemoryEffects::Write::get(), resource);
  }
}

void InstOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addEffects(*this, getProperties().mods, effects);
}

void TermOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addEffects(*this, getProperties().mods, effects);
}

} // namespace sass
