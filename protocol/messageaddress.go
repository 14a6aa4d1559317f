package protocol

// AddressKind is what an Address names.
type AddressKind uint8

// The kinds.
const (
	ToTopic   AddressKind = 1 // its subscribers
	ToMember  AddressKind = 2
	ToGroup   AddressKind = 3 // the instances of a logon group, and their workers
	ToAll     AddressKind = 4 // every member
	ToProgram AddressKind = 5 // one of its registrations; for calls only
	ToCentral AddressKind = 6 // for calls only
)

func (k AddressKind) String() string {
	names := [...]string{"unknown", "topic", "member", "group", "all", "program", "central"}
	if int(k) >= len(names) {
		k = 0
	}
	return names[k]
}

// Address is where a message goes.
type Address struct {
	Kind AddressKind
	Name string
}

func (a Address) String() string {
	switch a.Kind {
	case ToAll:
		return "all members"
	case ToCentral:
		return "central services"
	}
	return "the " + a.Kind.String() + " " + a.Name
}

// Check refuses what cannot take a message or, if call is set, a function call.
func (a Address) Check(call bool) *CallError {
	switch {
	case a.Kind < ToTopic || a.Kind > ToCentral:
		return NotRun(CallBadInput, "the address names no topic, member, group or program")
	case !call && a.Kind >= ToProgram:
		return NotRun(CallBadInput, "%v can only be called, with a function's name", a)
	case call && a.Kind != ToMember && a.Kind < ToProgram:
		return NotRun(CallBadInput, "a function is called at a member, a program or central services")
	case a.Kind == ToAll || a.Kind == ToCentral:
		return nil
	}
	if err := CheckName(a.Kind.String(), a.Name); err != nil {
		return NotRun(CallBadInput, "%v", err)
	}
	return nil
}
