// A pass that reports what the host says of each op, in the form "text => parts".
#include <stdio.h>

#include "sass2mlir.h"

#define SAY(...) (end += sprintf(end, __VA_ARGS__))

static char *say_register(char *end, SassRegister it) {
  const char *files[] = {"R", "P", "UR", "UP"};
  return it.number == SASS_CONSTANT_REGISTER ? SAY("none") : SAY("%s%d", files[it.file], it.number);
}

static char *say_address(char *end, SassAddress it) {
  end = say_register(SAY("("), it.base);
  end = say_register(SAY("%s*%d ", it.has_wide_base ? " wide" : "", it.scale), it.uniform);
  return SAY("%s %d)", it.has_wide_uniform ? " wide" : "", it.offset);
}

static char *say_operand(char *end, SassOperand it) {
  SAY(" %s%s", it.is_negated ? "negated " : "", it.is_absolute ? "absolute " : "");
  switch (it.kind) {
    case SASS_OPERAND_REGISTER: return say_register(end, it.as.reg);
    case SASS_OPERAND_INTEGER: return SAY("%lld", (long long)it.as.integer);
    case SASS_OPERAND_FLOAT: return SAY("%.2f", it.as.real);
    case SASS_OPERAND_TARGET: return SAY("to %lld", (long long)it.as.target);
    case SASS_OPERAND_CONSTANT: return say_address(SAY("bank %u ", it.as.constant.bank), it.as.constant.address);
    case SASS_OPERAND_ADDRESS: return say_address(end, it.as.address);
    default: return SAY("other");
  }
}

static char *say_access(char *end, SassAccess it) {
  const char *spaces[] = {"global", "shared", "local", "generic", "constant", "cluster"};
  const char *directions[] = {"read", "write", "update"};
  const char *orderings[] = {"weak", "strong", "block", "gpu", "system"};
  SAY("; %s %s %s of %u", orderings[it.ordering], spaces[it.space], directions[it.direction], it.bytes);
  if (it.rows) SAY(" in %u rows", it.rows);
  if (it.condition.reg.number != SASS_CONSTANT_REGISTER) end = say_register(SAY(it.condition.is_negated ? " unless " : " if "), it.condition.reg);
  return SAY("%s%s%s", it.is_barrier ? " barrier" : "", it.is_partial ? " partial" : "", it.is_retried ? " retried" : "");
}

static char *say_term(char *end, SassTerm it, const SassHost *host, SassContext *context) {
  SassRegister reg;
  SAY(it.is_negated ? " -" : " ");
  switch (it.kind) {
    case SASS_TERM_VALUE: return host->register_holding(context, it.as.value, &reg), say_register(end, reg);
    case SASS_TERM_NUMBER: return SAY("%d", (int)it.as.number);
    case SASS_TERM_CONSTANT: return SAY("bank %u at %u", it.as.constant.bank, it.as.constant.offset);
    default: return SAY(it.kind == SASS_TERM_SCALED ? "scaled" : "carry");
  }
}

static void describe(const SassHost *host, SassContext *context, SassOp op) {
  char line[2048], *end = line;
  SassText text = host->text(context, op);
  SAY("%.*s =>", (int)text.length, text.data);
  SassPredicate guard;
  if (host->guard(context, op, &guard)) end = say_register(SAY(guard.is_negated ? " unless " : " if "), guard.reg);
  SassOperands operands = host->operands(context, op);
  for (size_t i = 0; i < operands.length; i++) end = say_operand(end, operands.data[i]);
  SassAccesses accesses = {0};
  if (!host->accesses(context, op, &accesses)) SAY("; not understood");
  for (size_t i = 0; i < accesses.length; i++) end = say_access(end, accesses.data[i]);
  for (size_t nth = 0; nth < host->results(context, op).length; nth++) {
    SassTerms terms;
    uint32_t kind = host->computation(context, host->results(context, op).data[nth], &terms);
    if (kind == SASS_NONE) continue;
    SassTerm copies[8];
    size_t count = terms.length;
    for (size_t i = 0; i < count; i++) copies[i] = terms.data[i];
    SAY(kind == SASS_SUM ? "; sum" : "; choice");
    for (size_t i = 0; i < count; i++) end = say_term(end, copies[i], host, context);
  }
  host->report(context, (SassText){line, end - line});
}

static void run(void *state, const SassHost *host, SassContext *context) {
  SassBlock entry = host->blocks(context).data[0];
  for (size_t i = 0; i < host->ops(context, entry).length; i++) describe(host, context, host->ops(context, entry).data[i]);
}

const SassPass *sass2mlir_pass(void) {
  static const SassPass pass = {SASS_ABI_VERSION, {"describe", 8}, .run = run};
  return &pass;
}
