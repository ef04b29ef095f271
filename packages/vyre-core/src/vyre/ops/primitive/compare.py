"""Comparisons and selection. A NaN is unordered: it is unequal to every value, even itself."""

from vyre.ops.kit.family import Family

family = Family("primitive.compare")

eq = family.register_operator("eq")
ne = family.register_operator("ne")
lt = family.register_operator("lt")
le = family.register_operator("le")
gt = family.register_operator("gt")
ge = family.register_operator("ge")
logical_not = family.register_operator("logical_not")
select = family.register_operator("select")
