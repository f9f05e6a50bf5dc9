// The sass dialect. docs/dialect.md describes its text.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

def SassDialect : Dialect {
  let name = "sass";
  let summary = "NVIDIA GPU machine code in SSA form";
  let cppNamespace = "::sass";
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The op with this whole name, registered now unless it already is.
    mlir::OperationName addRow(llvm::StringRef name, bool isTerminator);
    std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;

    /// The type of each register file, in the order of `sass::files`.
    std::array<mlir::Type, 4> registerTypes;
    mlir::DictionaryAttr noAttributes;
  }];
}

class RegisterType<string name, string word, string what> : TypeDef<SassDialect, name> {
  let mnemonic = word;
  let summary = what;
}
def Reg : RegisterType<"Reg", "reg", "32 bits for each thread">;
def Pred : RegisterType<"Pred", "pred", "one bit for each thread">;
def UniformReg : RegisterType<"UniformReg", "ureg", "32 bits for each warp">;
def UniformPred : RegisterType<"UniformPred", "upred", "one bit for each warp">;
def Register : AnyTypeOf<[Reg, Pred, UniformReg, UniformPred], "a register type">;

def FuncOp : Op<SassDialect, "func", [IsolatedFromAbove]> {
  let summary = "One .text section: a function and the subroutines that share it";
  let description = [{
    Blocks stand in the order of the code. `reference` holds the bytes that the function was
    lifted from, in hexadecimal, for comparison only. Where several sections have the function's
    name, `namesake` tells which of them it is, from zero.
  }];
  let arguments = (ins StrAttr:$sym_name, DefaultValuedProp<I32Prop, "1">:$version, StrAttr:$sm,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$namesake,
                       OptionalAttr<StrAttr>:$reference);
  let regions = (region MinSizedRegion<1>:$body);
  let assemblyFormat = [{
    custom<SymbolName>($sym_name) custom<Version>($version) `for` $sm $body attr-dict
  }];
  let hasVerifier = 1;
}

// A model is never registered itself. Each table row borrows one, under its own name and TypeID.
class Model<string name, list<Trait> traits = []> : Op<SassDialect, name, traits> {
  let description = [{
    `mods` are the words after the mnemonic. `syntax` is the text of the guard and the sources,
    with a `%` for each operand. `defs` names the registers of the results, as `sass::Run`s.
    `control` holds bits 105 to 125 of the word, or -1 until the op is scheduled. `unprinted`
    pairs the first bit of a field that the text does not show with its value.
  }];
  dag instruction = (ins Variadic<Register>:$ins, OptionalAttr<StrArrayAttr>:$mods,
                         OptionalAttr<StrAttr>:$syntax, OptionalAttr<DenseI32ArrayAttr>:$defs,
                         DefaultValuedProp<I32Prop, "-1">:$control,
                         OptionalAttr<DenseI64ArrayAttr>:$unprinted);
  let results = (outs Variadic<Register>:$outs);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
  let extraClassDeclaration = [{
    static bool classof(mlir::Operation *op) {
      return llvm::isa_and_nonnull<SassDialect>(op->getDialect()) && !op->getNumRegions() &&
             op->hasTrait<mlir::OpTrait::IsTerminator>() == hasTrait<mlir::OpTrait::IsTerminator>();
    }
  }];
}

def InstOp : Model<"inst"> {
  let summary = "An instruction after which the next one runs";
  let arguments = instruction;
}

// BranchOpInterface is verified before the op is, so a trait ahead of it checks `sizes`.
def TermOp : Model<"term", [Terminator,
    PredOpTrait<"`sizes` counts the operands of each successor", CPred<"sass::sizesFit(&$_op)">>,
    DeclareOpInterfaceMethods<BranchOpInterface>]> {
  let summary = "An instruction that ends a block; its last operands go to its successors";
  let arguments = !con(instruction, (ins OptionalAttr<DenseI32ArrayAttr>:$sizes));
  let successors = (successor VariadicSuccessor<AnySuccessor>:$dests);
}
