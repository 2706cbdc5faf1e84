#include "formats/pickle.h"

#include <map>

#include "formats/untrusted_file.h"

namespace swav::formats {
namespace {

using Value = Pickle::Value;
using Kind = Value::Kind;
using Items = std::vector<const Value*>;

// Named as in Python's pickletools.
// clang-format off
enum class Op : uint8_t {
  mark = '(', empty_tuple = ')', stop = '.', pop = '0', pop_mark = '1', binbytes = 'B',
  short_binbytes = 'C', binfloat = 'G', binint = 'J', binint1 = 'K', binint2 = 'M', none = 'N',
  binpersid = 'Q', reduce = 'R', binstring = 'T', short_binstring = 'U', binunicode = 'X',
  empty_list = ']', append = 'a', build = 'b', global = 'c', appends = 'e', binget = 'h',
  long_binget = 'j', binput = 'q', long_binput = 'r', setitem = 's', tuple = 't', setitems = 'u',
  empty_dict = '}', proto = 0x80, newobj = 0x81, tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87,
  newtrue = 0x88, newfalse = 0x89, long1 = 0x8a, long4 = 0x8b, short_binunicode = 0x8c,
  binunicode8 = 0x8d, binbytes8 = 0x8e, empty_set = 0x8f, additems = 0x90, frozenset = 0x91,
  newobj_ex = 0x92, stack_global = 0x93, memoize = 0x94, frame = 0x95, bytearray8 = 0x96,
};
// clang-format on

class Machine {
 public:
  Machine(std::string_view& bytes, std::deque<Value>& values) : bytes_(bytes), values_(values) {}

  const Value* run() {
    for (Op op = next_op(); op != Op::stop; op = next_op()) {
      spend(1);
      if (!push_literal(op) && !combine(op) && !manage_stack(op)) {
        throw InputError("its pickle has the unsupported operation {:#04x}", static_cast<int>(op));
      }
    }
    return &top();
  }

 private:
  // clang-format off
  bool push_literal(Op op) {
    switch (op) {
      case Op::none: push({}); break;
      case Op::binfloat: take(8); push({}); break;
      case Op::newfalse: push_integer(0); break;
      case Op::newtrue: push_integer(1); break;
      case Op::binint1: push_integer(number(1)); break;
      case Op::binint2: push_integer(number(2)); break;
      case Op::binint: push_signed(take(4)); break;
      case Op::long1: push_signed(take(number(1))); break;
      case Op::long4: push_signed(take(number(4))); break;
      case Op::short_binunicode: case Op::short_binstring:
      case Op::short_binbytes: push_text(1); break;
      case Op::binunicode: case Op::binstring: case Op::binbytes: push_text(4); break;
      case Op::binunicode8: case Op::binbytes8: case Op::bytearray8: push_text(8); break;
      case Op::empty_tuple: case Op::empty_list: case Op::empty_set: push({Kind::sequence}); break;
      case Op::empty_dict: push({Kind::dict}); break;
      case Op::global: push_line(); push_line(); push_global(pop(2)); break;
      default: return false;
    }
    return true;
  }

  bool combine(Op op) {
    switch (op) {
      case Op::tuple1: push_items(Kind::sequence, pop(1)); break;
      case Op::tuple2: push_items(Kind::sequence, pop(2)); break;
      case Op::tuple3: push_items(Kind::sequence, pop(3)); break;
      case Op::tuple: case Op::frozenset: push_items(Kind::sequence, pop_to_mark()); break;
      case Op::append: extend(Kind::sequence, pop(1)); break;
      case Op::appends: case Op::additems: extend(Kind::sequence, pop_to_mark()); break;
      case Op::setitem: extend(Kind::dict, pop(2)); break;
      case Op::setitems: extend(Kind::dict, pop_to_mark()); break;
      case Op::stack_global: push_global(pop(2)); break;
      case Op::reduce: case Op::newobj: push_call(pop(2)); break;
      case Op::newobj_ex: pop(1); push_call(pop(2)); break;
      case Op::binpersid: push_items(Kind::reference, pop(1)); break;
      default: return false;
    }
    return true;
  }

  bool manage_stack(Op op) {
    switch (op) {
      case Op::proto: take(1); break;
      case Op::frame: take(8); break;
      case Op::mark: marks_.push_back(stack_.size()); break;
      case Op::pop: case Op::build: pop(1); break;  // An object's attributes are of no use here.
      case Op::pop_mark: pop_to_mark(); break;
      case Op::binput: remember(number(1)); break;
      case Op::long_binput: remember(number(4)); break;
      case Op::memoize: remember(memo_.size()); break;
      case Op::binget: recall(number(1)); break;
      case Op::long_binget: recall(number(4)); break;
      default: return false;
    }
    return true;
  }
  // clang-format on

  static void require(bool condition) {
    if (!condition) throw InputError("its pickle is malformed");
  }

  void spend(size_t operations) {
    spent_ += operations;
    if (spent_ > max_pickle_operations)
      throw InputError("its pickle is past the limit of {} operations", max_pickle_operations);
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size()) throw InputError("its pickle is cut short, or past the size limit");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t width) { return little_endian(take(width)); }
  Op next_op() { return static_cast<Op>(number(1)); }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void push_integer(uint64_t bits) { push({Kind::integer, static_cast<int64_t>(bits)}); }
  void push_text(size_t width) { push({.kind = Kind::text, .text = take(number(width))}); }
  void push_items(Kind kind, Items items) { push({.kind = kind, .items = std::move(items)}); }

  void push_line() {
    push({.kind = Kind::text, .text = take(bytes_.find('\n'))});
    take(1);
  }

  void push_global(const Items& names) {
    push({.kind = Kind::global, .text = names[1]->text, .module = names[0]->text});
  }

  void push_signed(std::string_view bytes) {
    if (bytes.size() > 8) {
      push({});
      return;
    }
    const bool extends_sign = !bytes.empty() && bytes.size() < 8 && (bytes.back() & 0x80) != 0;
    push_integer(little_endian(bytes) | (extends_sign ? ~uint64_t{0} << (8 * bytes.size()) : 0));
  }

  void push_call(Items call) {
    if (!call[0]->is_global("collections", "OrderedDict")) {
      push_items(Kind::call, std::move(call));
      return;
    }
    push({Kind::dict});
    if (call[1]->items.empty()) return;
    // Python 2 passes the items as a list of pairs.
    for (const Value* pair : call[1]->items[0]->items) {
      spend(1);
      require(pair->items.size() == 2);
      extend(Kind::dict, pair->items);
    }
  }

  // Items for an object of some other class are dropped.
  void extend(Kind kind, const Items& items) {
    require(kind != Kind::dict || items.size() % 2 == 0);
    if (top().kind == kind) top().items.insert(top().items.end(), items.begin(), items.end());
  }

  Value& top() {
    require(!stack_.empty());
    return *stack_.back();
  }

  Items pop(size_t count) {
    require(count <= stack_.size());
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void remember(uint64_t index) { memo_[index] = &top(); }

  void recall(uint64_t index) {
    require(memo_.contains(index));
    stack_.push_back(memo_[index]);
  }

  std::string_view& bytes_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Value*> memo_;
  size_t spent_ = 0;
};

}  // namespace

Pickle::Pickle(std::string_view& bytes) : root_(Machine(bytes, values_).run()) {}

}  // namespace swav::formats
