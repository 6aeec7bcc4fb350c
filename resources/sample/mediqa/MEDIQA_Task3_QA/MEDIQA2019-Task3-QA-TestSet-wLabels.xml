<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task3-QA-TestSet>
	<Question QID="1">
		<QuestionText>How is osteoarthritis treated?</QuestionText>
		<AnswerList>
			<Answer AID="1_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/knee-replacement</AnswerURL>
				<AnswerText>Knee replacement: An artificial joint relieves the pain of advanced osteoarthritis.</AnswerText>
			</Answer>
			<Answer AID="1_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/osteomyelitis</AnswerURL>
				<AnswerText>Osteomyelitis: Bacteria can reach a bone through the blood or a wound.</AnswerText>
			</Answer>
			<Answer AID="1_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/osteoarthritis-causes</AnswerURL>
				<AnswerText>Osteoarthritis (Causes): Age, obesity and old injuries wear down the cartilage.</AnswerText>
			</Answer>
			<Answer AID="1_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/osteoarthritis-treatment</AnswerURL>
				<AnswerText>Osteoarthritis (Treatment): Exercise, weight loss and analgesics come first. Severe disease may need arthroplasty.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="2">
		<QuestionText>How can thrombosis be prevented?</QuestionText>
		<AnswerList>
			<Answer AID="2_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/compression-stockings</AnswerURL>
				<AnswerText>Compression stockings: These help blood to flow in the legs and lower the risk of clots in hospital.</AnswerText>
			</Answer>
			<Answer AID="2_Answer2" SystemRank="2" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/thrombosis-prevention</AnswerURL>
				<AnswerText>Thrombosis (Prevention): Keep moving on long journeys and after surgery. People at high risk are given anticoagulation.</AnswerText>
			</Answer>
			<Answer AID="2_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/thrombosis-diagnosis</AnswerURL>
				<AnswerText>Thrombosis (Diagnosis): Ultrasonography shows whether a vein is blocked.</AnswerText>
			</Answer>
			<Answer AID="2_Answer4" SystemRank="4" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/thrush</AnswerURL>
				<AnswerText>Thrush: This yeast infection leaves white patches in the mouth.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="3">
		<QuestionText>What causes meningitis?</QuestionText>
		<AnswerList>
			<Answer AID="3_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/pneumococcal-disease</AnswerURL>
				<AnswerText>Pneumococcal disease: Streptococcus can spread from the ear or lung to the membranes of the brain.</AnswerText>
			</Answer>
			<Answer AID="3_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/meniscus-tear</AnswerURL>
				<AnswerText>Meniscus tear: Twisting the knee can tear its cartilage.</AnswerText>
			</Answer>
			<Answer AID="3_Answer3" SystemRank="3" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/meningitis-causes</AnswerURL>
				<AnswerText>Meningitis (Causes): Viruses and bacteria cause most cases. Fungi and some drugs are rarer causes.</AnswerText>
			</Answer>
			<Answer AID="3_Answer4" SystemRank="4" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/meningitis-outlook</AnswerURL>
				<AnswerText>Meningitis (Outlook): Some survivors are left with deafness or epilepsy.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
</MEDIQA2019-Task3-QA-TestSet>
