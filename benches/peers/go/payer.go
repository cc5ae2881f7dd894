package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/http"

	"github.com/goccy/go-json"
)

const fingerprintBytes = 16

type command struct {
	Key           string          `json:"idempotency_key"`
	Account       string          `json:"account"`
	Type          string          `json:"type"`
	Amount        uint64          `json:"amount"`
	Currency      string          `json:"currency"`
	PaymentMethod string          `json:"payment_method"`
	Customer      string          `json:"customer"`
	Reference     string          `json:"reference"`
	Description   string          `json:"description"`
	Metadata      json.RawMessage `json:"metadata"`
}

type answer struct {
	ID string `json:"id"`
	result
	Reason string `json:"reason"`
}

type result struct {
	Status      string `json:"status"`
	DeclineCode string `json:"decline_code,omitempty"`
}

type reply struct {
	Key       string  `json:"idempotency_key"`
	Account   string  `json:"account"`
	Status    string  `json:"status"`
	Type      string  `json:"type,omitempty"`
	Amount    uint64  `json:"amount,omitempty"`
	Currency  string  `json:"currency,omitempty"`
	PaymentID string  `json:"payment_id,omitempty"`
	Reason    string  `json:"reason,omitempty"`
	Result    *result `json:"result,omitempty"`
}

// A payer handles one command at a time, and keeps its working memory between them.
type payer struct {
	store   store
	gateway gateway
	command command
	answer  answer
	reply   reply
	scratch bytes.Buffer
}

// pay returns the value of the command's reply, and whether it was stored earlier.
func (p *payer) pay(value []byte) (reply []byte, replayed bool, err error) {
	p.command = command{Metadata: p.command.Metadata[:0]}
	if json.Unmarshal(value, &p.command) != nil || p.command.Key == "" || p.command.Account == "" {
		reply, err = p.render("invalid", "not a command with a key and an account", nil)
		return reply, false, err
	}
	key := keyPrefix + p.command.Account + ":" + p.command.Key
	fingerprint := p.fingerprint()
	stored, err := p.store.claim(key)
	if err != nil {
		return nil, false, err
	}
	if stored != nil {
		if reply, same := bytes.CutPrefix(stored, fingerprint[:]); same {
			return reply, true, nil
		}
		reply, err = p.render("conflict", "the key belongs to another payment", nil)
		return reply, false, err
	}
	if reply, err = p.charge(key, value); err != nil {
		return nil, false, err
	}
	p.scratch.Reset()
	p.scratch.Write(fingerprint[:])
	p.scratch.Write(reply)
	return reply, false, p.store.finish(key, p.scratch.Bytes())
}

func (p *payer) fingerprint() [fingerprintBytes]byte {
	c := &p.command
	p.scratch.Reset()
	fields := binary.AppendUvarint(p.scratch.AvailableBuffer(), c.Amount)
	for _, field := range [...]string{c.Type, c.Currency, c.PaymentMethod, c.Customer, c.Reference, c.Description} {
		fields = append(binary.AppendUvarint(fields, uint64(len(field))), field...)
	}
	p.scratch.Write(append(fields, c.Metadata...))
	digest := sha256.Sum256(p.scratch.Bytes())
	return [fingerprintBytes]byte(digest[:])
}

func (p *payer) charge(key string, value []byte) ([]byte, error) {
	// Two accounts may use one key, so the gateway gets a digest of both.
	digest := sha256.Sum256(append(p.scratch.AvailableBuffer(), key...))
	status, err := p.gateway.post(hex.EncodeToString(digest[:18]), value, &p.scratch)
	if err != nil {
		return nil, err
	}
	if status/100 != 2 && status != http.StatusPaymentRequired {
		return nil, fmt.Errorf("the gateway answered %d", status)
	}
	p.answer = answer{}
	if err := json.Unmarshal(p.scratch.Bytes(), &p.answer); err != nil {
		return nil, err
	}
	return p.render(p.answer.Status, cmp.Or(p.answer.Reason, p.answer.DeclineCode), &p.answer)
}

func (p *payer) render(status, reason string, from *answer) ([]byte, error) {
	c := &p.command
	p.reply = reply{
		Key: c.Key, Account: c.Account, Status: status, Reason: reason,
		Type: c.Type, Amount: c.Amount, Currency: c.Currency,
	}
	if from != nil {
		p.reply.PaymentID, p.reply.Result = from.ID, &from.result
	}
	return json.Marshal(&p.reply)
}
